"""Aggregates the diagnoses of a link's chats: what guests struggled with, and their estimated sentiment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel, Field
from sqlalchemy import select

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.schemas import finding_kinds
from hubbub.schemas.findings import Finding
from hubbub.schemas.guest_experience import DiagnosisStatus, GuestQuote, GuestStruggle, Sentiment

MAX_TOPICS = 20
MAX_QUOTES_PER_TOPIC = 4
_MAX_QUOTED_RATING = 3
"""The comment of a higher rating is unlikely to describe the struggle."""


class TopicQuote(GuestQuote):
    conversation: str


class StruggleTopic(BaseModel):
    topic: str = Field(description="The judge's wording.")
    guest_count: int = 0
    conversations: list[str] = Field(default_factory=list, description="The most recent first.")
    quotes: list[TopicQuote] = Field(default_factory=list)
    findings: list[str] = Field(default_factory=list, description="The ids of the findings that cite the same events.")


class DiagnosisCount(BaseModel):
    status: DiagnosisStatus
    detail: str | None = Field(description="Why these chats are not diagnosed.")
    chat_count: int


class LinkDiagnosis(BaseModel):
    struggles: list[StruggleTopic] = Field(description="Ordered by the number of guests.")
    estimated_sentiments: dict[Sentiment, int] = Field(description="The number of chats, by a model's estimate.")
    statuses: list[DiagnosisCount]


def list_struggle_topics(session: Session, link_id: str) -> list[str]:
    """Return the link's most frequent topics."""
    experiences = session.scalars(select(ChatRow.experience).where(ChatRow.link_id == link_id))
    counts = Counter(struggle.topic for each in experiences if each for struggle in each.struggles)
    return [topic for topic, _ in counts.most_common(MAX_TOPICS)]


def compute_link_diagnosis(session: Session, link_id: str, findings: list[Finding]) -> LinkDiagnosis:
    """`findings` are the link's ranked findings."""
    query = select(ChatRow, ConversationRow.turns).join(ConversationRow).where(ChatRow.link_id == link_id)
    rows = session.execute(query.order_by(ChatRow.created.desc())).all()
    sentiments = Counter(chat.experience.estimated_sentiment for chat, _ in rows if chat.experience)
    statuses = Counter((chat.diagnosis_status, chat.diagnosis_detail) for chat, _ in rows if chat.diagnosis_status)
    fingerprints_by_event = _index_finding_fingerprints(session, link_id)
    topics: dict[str, StruggleTopic] = {}
    guests, fingerprints = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for chat, turns in rows:
        for struggle in chat.experience.struggles if chat.experience else ():
            key = struggle.topic.casefold().rstrip(".")
            topic = topics.setdefault(key, StruggleTopic(topic=struggle.topic))
            if chat.id not in topic.conversations[-1:]:
                topic.conversations.append(chat.id)
            for quote in _iter_quotes(struggle, turns):
                if len(topic.quotes) < MAX_QUOTES_PER_TOPIC and all(each.text != quote.text for each in topic.quotes):
                    topic.quotes.append(TopicQuote(**dict(quote), conversation=chat.id))
            guests[key].add(chat.person)
            fingerprints[key].update(*(fingerprints_by_event[chat.id, seq] for seq in struggle.evidence))
    causes = [each for each in findings if not each.dismissed and (each.severity != "note" or each.suspected)]
    for key, topic in topics.items():
        topic.guest_count = len(guests[key])
        topic.findings = [finding.id for finding in causes if finding.fingerprint in fingerprints[key]]
    return LinkDiagnosis(
        struggles=sorted(topics.values(), key=lambda topic: (-topic.guest_count, -len(topic.conversations))),
        estimated_sentiments={sentiment: sentiments[sentiment] for sentiment in get_args(Sentiment)},
        statuses=[
            DiagnosisCount(status=status, detail=detail, chat_count=count)
            for (status, detail), count in statuses.most_common()
        ],
    )


def _iter_quotes(struggle: GuestStruggle, turns: list[Json]) -> Iterator[GuestQuote]:
    """Yield the quote from a message, and the rating comments of the cited turns. The judge never sees a comment."""
    if struggle.quote:
        yield struggle.quote
    for number, turn in enumerate(turns, 1):
        if number in struggle.turns and turn.get("reason") and turn["rating"] <= _MAX_QUOTED_RATING:
            yield GuestQuote(text=turn["reason"], turn=number, seq=None)


def _index_finding_fingerprints(session: Session, link_id: str) -> defaultdict[tuple[str, int], set[str]]:
    """Return the fingerprints of the findings that cite each event, by conversation id and `seq`."""
    query = select(DetectionRow.conversation_id, DetectionRow.finding, DetectionRow.body)
    query = query.join(ChatRow, ChatRow.id == DetectionRow.conversation_id).where(
        ChatRow.link_id == link_id, DetectionRow.is_consequence | DetectionRow.kind.not_in(finding_kinds.OUTCOME_KINDS)
    )
    fingerprints = defaultdict[tuple[str, int], set[str]](set)
    for conversation_id, fingerprint, body in session.execute(query):
        for seq in body["events"]:
            fingerprints[conversation_id, seq].add(fingerprint)
    return fingerprints
