"""The interface of a conversation's assistant: Hubbub's own tool loop, or a native client."""

from typing import Protocol

from hubbub.schemas.events import ToolResultEvent


class ConversationAssistant(Protocol):
    def add_user_message(self, text: str) -> None: ...

    async def run_step(self) -> list[ToolResultEvent]:
        """Make one model call and the tool calls that it requests. An empty result means that the turn is over."""
