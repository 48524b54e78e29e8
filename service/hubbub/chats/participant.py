"""The caller of the chat routes."""

from dataclasses import dataclass

from hubbub.db.database import Database, Session
from hubbub.schemas.chats import ChatRateLimits


@dataclass
class ChatParticipant:
    """One person's identity and limits in the chat routes. A participant can access only their own chats."""

    database: Database
    project_id: str
    link_id: str | None
    person: str
    url: str
    """The URL prefix at which the chat routes are mounted for this participant."""
    rate_limits: ChatRateLimits

    def check_access(self, session: Session) -> None:
        """Raise `GoneError` if the participant's access has ended."""

    def can_start_chat(self, session: Session) -> bool:
        return True

    def prepare_for_message(self) -> None:
        """Hook called before each message. It may stop the run of a chat that must accept no more."""
