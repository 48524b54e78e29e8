"""The interface of a conversation's user: a model, a script or a human."""

from dataclasses import dataclass
from typing import Literal, Protocol

from hubbub import Json
from hubbub.schemas.events import Ending
from hubbub_workers.browser.app_session import AppSession


@dataclass
class SendMessageAction:
    text: str
    by: Literal["simulated", "human", "script", "app"]


@dataclass
class EndConversationAction:
    ending: Ending
    detail: str = ""


class ConversationUser(Protocol):
    async def choose_action(self, answer: str | None) -> SendMessageAction | EndConversationAction:
        """Rate the assistant's `answer`, which is None before the first message, and return the next action."""

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        """Answer a confirmation dialog with the arguments to send, or None to decline."""

    async def answer_elicitation(self, params: Json) -> Json:
        """Return the result for the server's elicitation request with `params`."""

    async def show_app(self, app: AppSession) -> None:
        """Called when one of the assistant's tool calls has opened `app`."""

    async def close_apps(self) -> None:
        """Called after the last turn, before the connection closes. It must be idempotent."""
