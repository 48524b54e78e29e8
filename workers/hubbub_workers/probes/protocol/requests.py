"""Sends requests other than tool probes, and records the ones that fail."""

from dataclasses import dataclass, field
from typing import Any

from hubbub import Json
from hubbub.core.json_values import get_block_texts
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import FaultEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.mcp_client import RpcError, ServerFaultError
from hubbub_workers.probes.session import ProbeSession

_MAX_LIST_PAGES = 10
_UNREPEATED_CAUSES = ("timeout", "too-large", "flood")


@dataclass
class Reply:
    """The outcome of a request. `result` is empty if there is an `error` or a fault."""

    result: Json = field(default_factory=dict)
    error: RpcError | None = None
    faults: list[FaultEvent] = field(default_factory=list)

    @property
    def is_success(self) -> bool:
        return self.error is None and not self.faults

    @property
    def message(self) -> str:
        if self.faults:
            return self.faults[-1].detail
        return str(self.error) if self.error else " ".join(get_block_texts(self.result.get("content")))


async def send_once(session: ProbeSession, method: str, params: Json) -> Reply:
    """Raises ProbeAbortedError."""
    try:
        return Reply(await session.send_request(method, params))
    except RpcError as error:
        return Reply(error=error)
    except ServerFaultError as error:
        return Reply(faults=[error.fault])


async def send_with_retry(session: ProbeSession, method: str, params: Json) -> Reply:
    """Repeat a failed request once, so that a transient error or an earlier call's crash is not attributed to it."""
    first = await send_once(session, method, params)
    if first.is_success or any(fault.cause in _UNREPEATED_CAUSES for fault in first.faults):
        return first
    second = await send_once(session, method, params)
    if second.faults:
        second.faults = [*first.faults, *second.faults]
    return second


def record_failure(session: ProbeSession, method: str, reply: Reply, subject: str = "", **data: Any) -> None:
    """Add a note about the failed `reply`. `subject` is the URI or name that the request referred to."""
    subject, message = format_excerpt(subject, 200), format_excerpt(reply.message, 400)
    data |= {"method": method, "subject": subject, "message": message, "code": reply.error and reply.error.code}
    data["faults"] = [fault.seq for fault in reply.faults]
    text = f"{method} {subject}".strip() + f" failed: {message}"
    session.trace.add_event(NoteEvent(topic=NoteTopic.REQUEST_FAILED, text=text, data=data))


async def list_items(session: ProbeSession, method: str, key: str, identifier: str) -> list[Json] | None:
    """The objects under `key` in the first pages of `method` that have the string field `identifier`.

    Returns None if the first page fails.
    """
    items: dict[str, Json] = {}
    cursors: list[Any] = []
    for _ in range(_MAX_LIST_PAGES):
        reply = await send_with_retry(session, method, {"cursor": cursors[-1]} if cursors else {})
        if not reply.is_success:
            record_failure(session, method, reply)
            return list(items.values()) if cursors else None
        page = reply.result.get(key)
        for item in page if isinstance(page, list) else ():
            if isinstance(item, dict) and isinstance(item.get(identifier), str):
                items.setdefault(item[identifier], item)
        if (cursor := (await session.ensure_connection()).get_next_cursor(reply.result)) is None:
            break
        if cursor in cursors:
            text = f"{method} returned a nextCursor that it had returned before."
            session.trace.add_event(NoteEvent(topic=NoteTopic.CURSOR_REPEATED, text=text, data={"method": method}))
            break
        cursors.append(cursor)
    return list(items.values())
