"""Runs detectors so that an exception in one does not discard the detections of the others."""

import logging
from collections.abc import Callable, Iterable, Iterator

from hubbub.schemas.detections import DETECTOR_FAILURE_KEY, Detection
from hubbub.schemas.events import StartedEvent

log = logging.getLogger(__name__)


def run_detectors_isolated[T](
    detectors: Iterable[Callable[[T], Iterable[Detection]]], subject: T, started: StartedEvent
) -> Iterator[Detection]:
    """Yield the detections for `subject`, and a note for each detector that raises.

    `started` is the trace's first event, which the note cites. The gate makes a run with that note inconclusive.
    """
    for detector in detectors:
        try:
            yield from detector(subject)
        except Exception as error:
            log.exception("detector %s raised an exception", detector.__name__)
            yield Detection(
                kind="untested",
                severity="note",
                tool=None,
                key=DETECTOR_FAILURE_KEY,
                clients=started.clients,
                title="One of Hubbub's detectors failed, so findings may be missing",
                detail=f"The detector {detector.__name__} raised {type(error).__name__}.",
                fix="This is a bug in Hubbub. Report it with the traceback from the log.",
                events=[started.seq],
                blame="unknown",
            )
