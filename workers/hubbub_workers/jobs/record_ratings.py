"""Adds a human user's late ratings to the chat's trace, digest and findings.

While a chat is open, its worker records the ratings. This job adds those that the worker did not read, after the
chat has ended.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from hubbub.chats import inbox
from hubbub.core.masking.masker import SecretMasker
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.traces import load_events
from hubbub.schemas.events import RatingEvent, TraceEvent, UserMessageEvent
from hubbub.schemas.job_payloads import RecordRatingsJobInput
from hubbub.schemas.trace import filter_events
from hubbub_workers.context import DatabaseAccess, RunEnvironment
from hubbub_workers.conversation.users.human import build_rating_event
from hubbub_workers.jobs.chat_amendment import append_chat_events

POLL_INTERVAL_SECONDS = 0.25


async def run_record_ratings_job(
    job_input: RecordRatingsJobInput, environment: RunEnvironment, database: DatabaseAccess
) -> None:
    while await database.run_read(partial(_has_pending_ratings, environment.mask, job_input.chat_id)):  # noqa: ASYNC110
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
    await database.run_write(partial(_append_ratings, environment, job_input.chat_id))


def _has_pending_ratings(mask: SecretMasker, chat_id: str, session: Session) -> bool:
    row = session.get(ConversationRow, chat_id)
    return bool(
        row and row.status != "ended" and _find_unrecorded_ratings(session, mask, chat_id, load_events(session, row))
    )


def _append_ratings(environment: RunEnvironment, chat_id: str, session: Session) -> None:
    row = session.get(ConversationRow, chat_id, with_for_update={"key_share": True})
    if row is None or row.status != "ended":
        return
    events = load_events(session, row)
    if new_events := list[TraceEvent](_find_unrecorded_ratings(session, environment.mask, chat_id, events)):
        append_chat_events(session, environment, row, events, new_events)


def _find_unrecorded_ratings(
    session: Session, mask: SecretMasker, chat_id: str, events: Sequence[TraceEvent]
) -> list[RatingEvent]:
    turns = {event.turn for event in filter_events(UserMessageEvent, events)}
    recorded = {event.turn: (event.rating, event.reason) for event in filter_events(RatingEvent, events)}
    ratings = (
        build_rating_event(inbox.mask_entry(rating, mask))
        for rating in inbox.load_latest_ratings(session, chat_id).values()
    )
    return [
        event for event in ratings if event.turn in turns and recorded.get(event.turn) != (event.rating, event.reason)
    ]
