"""What a run or a check wrote to the server, and the collisions between its writers."""

from typing import Literal

from pydantic import BaseModel, Field, computed_field

from hubbub.core.text import format_count

WriteEffect = Literal["created", "changed", "deleted"]
ISOLATION_METHODS = {
    "start": "let Hubbub start a server for each conversation, with `server.start`",
    "tenant": "give each conversation its own tenant or records, with `${hubbub.conversation_id}`",
    "hooks": "reset the data in `hooks.before_conversation`",
}
IsolationMethod = Literal["start", "tenant", "hooks"]


class WrittenRecord(BaseModel):
    """The successful calls that had one effect on one record."""

    effect: WriteEffect
    entity: str
    """The kind of record, such as `ticket`. May be empty."""
    id: str | None
    """None if neither the arguments nor the result identify a record."""
    tools: list[str]
    call_count: int
    conversation: str
    """The id of the trace with the first call."""
    is_deleted_later: bool = False
    server: str | None = None
    """The name of one of `other_servers`, or None for the tested server."""

    @property
    def label(self) -> str:
        label = f"{self.entity.replace('_', ' ')} {self.id or '(no id)'}".strip()
        return f"{label} on {self.server}" if self.server else label


class WriteReport(BaseModel):
    records: list[WrittenRecord] = Field(default_factory=list)
    omitted_record_count: int = 0
    unanswered_call_count: int = 0
    """Calls that may write and got no response, so that their effect is unknown."""
    collision_count: int = 0
    """Conversations whose outcome is unknown because another conversation or the check wrote a record first."""
    isolation_methods: list[IsolationMethod] = Field(default_factory=list)
    """The methods that would prevent collisions on this server, the most suitable first."""

    def group_records(self) -> dict[WriteEffect, list[WrittenRecord]]:
        groups: dict[WriteEffect, list[WrittenRecord]] = {"created": [], "changed": [], "deleted": []}
        for record in self.records:
            groups[record.effect].append(record)
        return groups

    @property
    def totals(self) -> str:
        """A write with no id counts as one record for each call."""
        parts = [
            f"{sum(1 if record.id else record.call_count for record in records):,} {effect}"
            for effect, records in self.group_records().items()
        ]
        if self.omitted_record_count:
            parts.append(f"and {self.omitted_record_count:,} more that are not listed")
        if self.unanswered_call_count:
            parts.append(f"and {format_count(self.unanswered_call_count, 'unanswered call')} that may have written")
        return ", ".join(parts)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def collision_advice(self) -> str | None:
        if not self.collision_count:
            return None
        best, *alternatives = (ISOLATION_METHODS[method] for method in self.isolation_methods)
        return (
            f"The outcome of {format_count(self.collision_count, 'conversation')} is unknown, because another "
            f"conversation or the check wrote the same record first. To isolate them, {best}."
        ) + "".join(f" Or {text}." for text in alternatives)
