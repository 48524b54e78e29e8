"""The ratings that a link's guests gave, turn by turn."""

from collections.abc import Iterator
from dataclasses import dataclass

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.links import LinkRow
from hubbub.links.results import select_link_conversations
from hubbub.runs.traces import load_events
from hubbub.schemas.events import AssistantMessageEvent, RatingEvent, UserMessageEvent
from hubbub.schemas.trace import filter_events


@dataclass
class GuestRating:
    conversation: ConversationRow
    event: RatingEvent
    user_text: str
    assistant_text: str


def iter_guest_ratings(session: Session, link: LinkRow) -> Iterator[GuestRating]:
    """Yield the last rating of each rated turn, oldest conversation first. Unlike the digest's, texts are complete."""
    query = select_link_conversations(link).where(ConversationRow.rating_count > 0).order_by(ConversationRow.created)
    for conversation in session.scalars(query).all():
        events = load_events(session, conversation)
        user_texts = {event.turn: event.text for event in filter_events(UserMessageEvent, events)}
        assistant_texts = {event.turn: event.text for event in filter_events(AssistantMessageEvent, events)}
        ratings = {event.turn: event for event in filter_events(RatingEvent, events)}
        for turn in sorted(ratings):
            yield GuestRating(conversation, ratings[turn], user_texts[turn], assistant_texts.get(turn, ""))
