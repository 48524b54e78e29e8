"""Attributes the detections of rejected calls to the design problem that caused the rejections."""

from collections.abc import Sequence

from hubbub.schemas.detections import Detection

_SYMPTOM_KINDS = ("bad-arguments", "unhelpful-error", "valid-input-rejected")


def attribute_symptoms(detections: Sequence[Detection]) -> None:
    """Set `cause` on each of `detections` that cites a call which a detection with a cost explains."""
    for cause in (detection for detection in detections if detection.cost and detection.severity != "note"):
        for detection in detections:
            is_symptom = detection.kind in _SYMPTOM_KINDS and detection.tool == cause.tool
            if is_symptom and not set(cause.events).isdisjoint(detection.events):
                detection.cause = cause.fingerprint
