"""The entries that a human participant sends to a chat."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, StringConstraints

from hubbub import Json
from hubbub.schemas.base import Name, StrictModel

MAX_COMMENT_CHARS = 2000


class BaseChatEntry(StrictModel):
    key: str = Field(min_length=1, max_length=64)
    """An idempotency key: a repeated entry has no effect."""


class MessageEntry(BaseChatEntry):
    kind: Literal["say"] = "say"
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class StartChatRequest(MessageEntry):
    """The first message of a chat. Subclasses add the chat's options."""

    def to_message_entry(self) -> MessageEntry:
        return MessageEntry(key=self.key, text=self.text)


class RatingEntry(BaseChatEntry):
    kind: Literal["rate"] = "rate"
    turn: int = Field(ge=1, le=10_000)
    rating: int = Field(ge=1, le=5)
    comment: Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_COMMENT_CHARS)] = ""


class DialogAnswerEntry(BaseChatEntry):
    kind: Literal["answer"] = "answer"
    asked: int = Field(ge=0, lt=2**31)
    """The `seq` of the event that opened the dialog."""
    action: Literal["accept", "decline", "cancel"]
    content: Json = Field(default_factory=dict)
    """In a request, each field's raw values. In the inbox, the parsed tool arguments or form answers."""


class AppRelayEntry(BaseChatEntry):
    kind: Literal["app"] = "app"
    view: int = Field(ge=0, lt=2**31)
    """The `seq` of the event that opened the app."""
    messages: list[Json] = Field(max_length=100)
    """The app's bridge messages, in order."""


class LeaveEntry(BaseChatEntry):
    kind: Literal["leave"] = "leave"


ChatEntry = Annotated[
    MessageEntry | RatingEntry | DialogAnswerEntry | AppRelayEntry | LeaveEntry, Discriminator("kind")
]


class StartPlaygroundChatRequest(StartChatRequest):
    client: Name
    identity: Name | None = None
    writes: Literal["deny", "allow"] = "deny"


class ChatRateLimits(StrictModel):
    messages_per_minute: int = Field(10, ge=1, le=600)
    """The limit per participant."""
    message_chars: int = Field(2000, ge=1, le=100_000)


class StartGuestChatRequest(StartChatRequest):
    task: int | None = Field(None, ge=0)
