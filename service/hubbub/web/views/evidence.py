"""A finding's evidence, read from its traces."""

from dataclasses import dataclass
from functools import cache, partial

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.traces import StoredTrace
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Evidence, Finding
from hubbub.schemas.trace import EventSelection
from hubbub.web.views.timeline import TimelineEntry, build_timeline_entry
from hubbub.web.views.transcript import Transcript, TranscriptTurn

MAX_EVIDENCE_EVENTS = 6


@dataclass
class EvidenceView:
    conversation: ConversationRow
    client: str
    transcript: Transcript
    entries: list[TimelineEntry]
    passing: bool

    @property
    def turn(self) -> TranscriptTurn | None:
        """The user turn that contains the first cited event."""
        cited_turn_numbers = [entry.event.turn for entry in self.entries[:1]]
        return next(
            (turn for turn in self.transcript.turns if turn.user_message and turn.number in cited_turn_numbers), None
        )


class TranscriptLoader:
    """Loads each trace once, since many findings cite the same trace."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cache: dict[str, Transcript] = {}
        self._open_trace = cache(partial(StoredTrace, session))

    def load_transcript(self, conversation: ConversationRow) -> Transcript:
        if conversation.id not in self._cache:
            self._cache[conversation.id] = Transcript(conversation.id, self._open_trace(conversation).load_events())
        return self._cache[conversation.id]

    def build_evidence_views(self, finding: Finding, limit: int) -> list[EvidenceView]:
        """Return up to `limit` failing examples and then the passing one, skipping deleted conversations."""
        cited = [(evidence, False) for evidence in _sort_evidence(finding.evidence)[:limit]]
        cited += [(finding.contrast, True)] if finding.contrast else []
        return [view for evidence, passing in cited if (view := self._build_evidence_view(evidence, passing))]

    def _build_evidence_view(self, evidence: Evidence, passing: bool) -> EvidenceView | None:
        if (conversation := self._session.get(ConversationRow, evidence.conversation)) is None:
            return None
        cited_seqs = evidence.events[:MAX_EVIDENCE_EVENTS]
        if conversation.kind == ConversationKind.CHECK:
            # A check has no turns to show around the cited events, and its whole trace can be large.
            selection = EventSelection(seqs=frozenset(cited_seqs), types=frozenset({"listed"}))
            transcript = Transcript(conversation.id, self._open_trace(conversation).load_events(selection))
        else:
            transcript = self.load_transcript(conversation)
        events_by_seq = {event.seq: event for event in transcript.events}
        events = [events_by_seq[seq] for seq in cited_seqs if seq in events_by_seq]
        return EvidenceView(
            conversation, evidence.client, transcript, [build_timeline_entry(event) for event in events], passing
        )


def _sort_evidence(evidence: list[Evidence]) -> list[Evidence]:
    """Sort user conversations before checks and replays, and take them round-robin by client."""

    def get_sort_key(index: int) -> tuple[bool, int]:
        is_probe = [item.kind in ConversationKind.PROBE_KINDS for item in evidence]
        return is_probe[index], sum(
            evidence[index].client == evidence[earlier_index].client and not is_probe[earlier_index]
            for earlier_index in range(index)
        )

    return [evidence[index] for index in sorted(range(len(evidence)), key=get_sort_key)]
