"""A run's server-sent events. They are read from the database, so a client can resume the stream on any replica."""

from collections.abc import AsyncIterator, Callable

import anyio
from fastapi.sse import ServerSentEvent

from hubbub.db.database import Database, DatabaseUnavailableError
from hubbub.db.tables.runs import RunRow
from hubbub.runs.conversation_queries import list_ended_in_plan_order
from hubbub.runs.progress import get_run_progress
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.runs import RunProgress

POLL_INTERVAL_SECONDS = 0.5
MAX_STREAM_SECONDS = 300
"""The client must then reconnect, which checks its access again."""
_BATCH_SIZE = 200

type _PollResult = tuple[RunProgress, list[tuple[int, Conversation]]]


class RunPoller:
    """Polls for all the run streams of a process, one query at a time, so that streams cannot starve requests.

    Streams at the same position of one run share a result for POLL_INTERVAL_SECONDS.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = anyio.Lock()
        self._results: dict[tuple[str, int], _PollResult] = {}
        self._expiry_time = 0.0

    async def poll_run(self, run_id: str, sent_count: int) -> _PollResult | None:
        async with self._lock:
            if anyio.current_time() >= self._expiry_time:
                self._results.clear()
                self._expiry_time = anyio.current_time() + POLL_INTERVAL_SECONDS
            if result := self._results.get((run_id, sent_count)):
                return result
            result = await anyio.to_thread.run_sync(_load_poll_result, self._database, run_id, sent_count)
            # A finished run can be resumed, and a shared result would then end the new stream.
            if result and result[0].run.status != "finished":
                self._results[run_id, sent_count] = result
            return result


async def stream_run_events(
    poller: RunPoller, run_id: str, sent_count: int, is_shutting_down: Callable[[], bool]
) -> AsyncIterator[ServerSentEvent]:
    """Yield the run's events, skipping the first `sent_count` conversations.

    An event's id is the number of conversations sent so far. They are sent in plan order, so a reconnect misses
    none.
    """
    last_progress, deadline = None, anyio.current_time() + MAX_STREAM_SECONDS
    while anyio.current_time() < deadline and not is_shutting_down():
        if not (poll_result := await poller.poll_run(run_id, sent_count)):
            return
        progress, ended_conversations = poll_result
        for position, conversation in ended_conversations:
            sent_count = position + 1
            yield ServerSentEvent(event="conversation", id=str(sent_count), data=conversation)
        if progress != last_progress:
            yield ServerSentEvent(event="progress", id=str(sent_count), data=(last_progress := progress), retry=1000)
        if len(ended_conversations) < _BATCH_SIZE:
            if progress.run.status == "finished":
                yield ServerSentEvent(event="finished", id=str(sent_count), data=progress.run)
                return
            await anyio.sleep(POLL_INTERVAL_SECONDS)


def _load_poll_result(database: Database, run_id: str, sent_count: int) -> _PollResult | None:
    """Return the run's progress and its newly ended conversations, with their positions.

    Returns None if the run was deleted or the database is unavailable. The client's reconnect gets the cause.
    """
    try:
        with database.open_read_session() as session:
            if (run := session.get(RunRow, run_id)) is None:
                return None
            progress = get_run_progress(session, run)
            rows = list_ended_in_plan_order(session, run, sent_count, _BATCH_SIZE)
            return progress, [(row.position, Conversation.model_validate(row)) for row in rows]
    except DatabaseUnavailableError:
        return None
