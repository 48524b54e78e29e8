"""Models for pinning a finding or a conversation as a check in the suite."""

from pydantic import BaseModel, Field

from hubbub import Json
from hubbub.schemas.base import Name, StrictModel
from hubbub.schemas.suite.checks import ExpectedCall, FixedCall, PromptCheck


class PinCreate(StrictModel):
    source: Name
    """The id of a finding or of a conversation."""
    calls: list[ExpectedCall] | None = Field(None, max_length=100)
    """The calls that the user's message should cause, instead of those that Hubbub would choose."""
    allow_writes: bool = False
    """Pin a fixed call even if it may write. Every check then executes it."""


class Pin(BaseModel):
    """The items to append to a suite's `calls` and `prompts`."""

    calls: list[FixedCall] = Field(default_factory=list)
    prompts: list[PromptCheck] = Field(default_factory=list)

    def exclude_existing(self, existing: Pin) -> Pin:
        """Removes the items that `existing` has. Calls reproduce a fault together, so they must match consecutively."""
        windows = (existing.calls[start : start + len(self.calls)] for start in range(len(existing.calls)))
        prompts = [prompt for prompt in self.prompts if prompt not in existing.prompts]
        return Pin(calls=[] if self.calls in windows else self.calls, prompts=prompts)

    def to_suite_entries(self) -> dict[str, list[Json]]:
        """Returns the items in the suite's shorthand form, or an empty dictionary if there are none."""
        entries = self.model_dump(mode="json", exclude_defaults=True)
        for call in entries.get("calls", ()):
            call.setdefault("expect", "ok")
        for prompt in entries.get("prompts", ()):
            prompt["calls"] = [call if "arguments" in call else call["tool"] for call in prompt["calls"]]
        return entries


class StoredPin(BaseModel):
    """One fixed call or prompt of a project, with its secrets masked."""

    key: str
    """A hash of the masked content. It is also the key of the check's case in a report."""
    call: FixedCall | None = None
    prompt: PromptCheck | None = None

    def to_pin(self) -> Pin:
        return Pin(calls=[self.call] if self.call else [], prompts=[self.prompt] if self.prompt else [])
