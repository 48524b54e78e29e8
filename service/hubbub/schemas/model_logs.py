"""The recorded model requests and replies of a conversation or a job, which an incremental run reuses."""

from dataclasses import dataclass, field

from hubbub import Json
from hubbub.schemas.base import StoredDataclass
from hubbub.schemas.events import ModelRole, ToolCallRequest


@dataclass(kw_only=True)
class ModelExchange:
    """One request and its reply."""

    role: ModelRole
    model: str
    settings: str
    """A digest of the response schema, the token limit and the temperature."""
    tools: int
    """The index in `ModelLog.texts` of the offered tools, with one `digest name` line for each."""
    messages: list[int]
    """The index in `ModelLog.texts` of each message's content."""
    message_roles: str
    """The first letter of each message's role."""
    reply: Json
    """The assistant message, as it is appended to the history."""
    calls: list[ToolCallRequest]
    is_truncated: bool
    input_tokens: int
    output_tokens: int


@dataclass(kw_only=True)
class ModelLog(StoredDataclass):
    key: str
    """Identifies the same planned conversation, or the same job, in every run of a suite."""
    conversation_id: str = ""
    """Empty for a job."""
    sample_id: str = ""
    """The id of the conversation in which a model first gave these replies."""
    started: float
    """Seconds since 1970, as is `ended`."""
    ended: float = 0
    result: str = ""
    """The conversation's outcome and ending."""
    texts: list[str | int] = field(default_factory=list)
    """Each distinct text. In the database, a tool result is the `seq` of the trace event that holds it."""
    exchanges: list[ModelExchange] = field(default_factory=list)
    call_ms: dict[str, float] = field(default_factory=dict)
    """The duration of each tool call, by call id."""

    def get_text(self, index: int) -> str:
        return str(self.texts[index])

    @property
    def has_valid_indexes(self) -> bool:
        return all(
            len(exchange.messages) == len(exchange.message_roles)
            and all(0 <= index < len(self.texts) for index in (exchange.tools, *exchange.messages))
            for exchange in self.exchanges
        )
