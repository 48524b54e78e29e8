"""Removes the detections that a collision explains."""

from collections.abc import Sequence

from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import NoteEvent, TraceEvent, VerdictEvent
from hubbub.schemas.note_topics import NoteTopic

_REJECTION_KINDS = ("valid-input-rejected", "unhelpful-error", *finding_kinds.CONVERSATION_KINDS)
"""A rejected call can cause these. A crash, a leak or a malformed result is a fault whatever led to it."""


def remove_collision_detections(events: Sequence[TraceEvent], detections: list[Detection]) -> list[Detection]:
    """A collision's note, and the verdict that replaces a failure, are the last events of the trace `events`."""
    note = next((event for event in events[-2:] if isinstance(event, NoteEvent)), None)
    if note is None or note.topic != NoteTopic.COLLISION:
        return detections
    is_outcome_unknown = isinstance(events[-1], VerdictEvent)
    return [
        detection
        for detection in detections
        if not (is_outcome_unknown and detection.kind in finding_kinds.CONVERSATION_KINDS)
        if not (detection.kind in _REJECTION_KINDS and set(note.data["calls"]) & set(detection.events))
    ]
