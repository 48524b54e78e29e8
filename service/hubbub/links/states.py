"""Computes a link's state, and defines the message that a guest gets for each closed state."""

from hubbub.core.clock import get_utc_now
from hubbub.core.errors import GoneError
from hubbub.db.database import Session
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.links.runs import hash_server_address, is_budget_exhausted
from hubbub.schemas.links import LinkState

_CLOSED_MESSAGES: dict[LinkState, str] = {
    "expired": "this link has expired",
    "revoked": "this link has been closed",
    "moved": "this preview has ended",
    "deleted": "this report has been deleted",
    "spent": "this preview has reached its budget",
    "full": "this preview has reached its chat limit",
}


class LinkClosedError(GoneError):
    def __init__(self, state: LinkState) -> None:
        super().__init__(_CLOSED_MESSAGES[state])


def get_terminal_state(link: LinkRow) -> LinkState | None:
    return "revoked" if link.revoked else "expired" if link.expires <= get_utc_now() else None


def get_link_state(session: Session, link: LinkRow) -> LinkState:
    if terminal_state := get_terminal_state(link):
        return terminal_state
    if link.kind == "report":
        return "open" if link.run_id else "deleted"
    # Guests invited to a staging server must not get access when the project is pointed at production.
    if link.address != hash_server_address(session, session.get_one(ProjectRow, link.project_id)):
        return "moved"
    if is_budget_exhausted(session, link):
        return "spent"
    return "full" if link.started >= link.terms["conversations"] else "open"


def require_link_state(session: Session, link: LinkRow, *states: LinkState) -> LinkState:
    if (state := get_link_state(session, link)) not in states:
        raise LinkClosedError(state)
    return state
