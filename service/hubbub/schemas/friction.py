"""The cost of working around a design problem."""

from dataclasses import dataclass

from hubbub.core.text import format_count


@dataclass(frozen=True, kw_only=True)
class FrictionCost:
    calls: int = 0
    """The tool calls that the problem made necessary or useless."""
    tokens: int = 0
    """The assistant's input and output tokens in the steps that requested those calls."""
    turns: int = 0
    """The additional messages that users had to send."""

    def __add__(self, other: FrictionCost) -> FrictionCost:
        return FrictionCost(
            calls=self.calls + other.calls, tokens=self.tokens + other.tokens, turns=self.turns + other.turns
        )

    def format_summary(self) -> str:
        """For example "9 calls, 4,200 tokens, 1 turn". Zero counts are omitted."""
        counts = ((self.calls, "call"), (self.tokens, "token"), (self.turns, "turn"))
        return ", ".join(format_count(count, noun) for count, noun in counts if count)
