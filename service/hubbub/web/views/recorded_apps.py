"""Extracts apps from traces, for display and replay."""

from collections.abc import Sequence

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.runs.conversations import iter_run_conversations
from hubbub.runs.traces import load_events_of_type
from hubbub.schemas.events import AppMessageEvent, AppViewEvent, TraceEvent
from hubbub.schemas.trace import filter_events


def list_app_exchanges(events: Sequence[TraceEvent], view_seq: int) -> list[Json]:
    """Return each request that a worker answered for the app opened at event `view_seq`, with its response."""
    pending_requests: dict[str, Json] = {}
    exchanges = []
    for event in filter_events(AppMessageEvent, events):
        message, request_id = event.message, repr(event.message.get("id"))
        if event.view != view_seq:
            continue
        if event.direction == "from-app" and "method" in message:
            pending_requests[request_id] = message
        elif event.answers and request_id in pending_requests:
            exchanges.append({"request": pending_requests.pop(request_id), "response": message})
    return exchanges


def load_checked_apps(session: Session, run: RunRow) -> tuple[str, list[AppViewEvent]] | None:
    """Return the id of the check conversation that rendered apps, and its app view events."""
    if run.checked and run.checked.apps:
        for conversation in list(iter_run_conversations(session, run.id, "check")):
            if view_events := load_events_of_type(session, conversation, AppViewEvent):
                return conversation.id, view_events
    return None
