"""Detects outages and rate limits. The detections have no tool, so each becomes one finding for the whole run."""

from collections.abc import Iterator

from hubbub.schemas.detections import Detection
from hubbub_workers.detectors.trace_index import TraceIndex


def detect_outages(trace_index: TraceIndex) -> Iterator[Detection]:
    for fault in trace_index.outage_faults:
        if fault.is_rate_limit:
            yield trace_index.build_server_detection(
                "untested",
                "note",
                [fault],
                key="rate-limited",
                title="The server limited the request rate",
                detail=f"{fault.detail} New conversations were paused, and interrupted ones have no outcome.",
                fix="Lower `concurrency`, or raise the server's limit. `hubbub run --resume` repeats interrupted ones.",
            )
        else:
            yield trace_index.build_server_detection(
                "server-crash",
                "warning",
                [fault],
                key="outage",
                blame="unknown",
                title="The server became unavailable during the run",
                detail=f"{fault.detail} New conversations were paused, and interrupted ones have no outcome.",
                fix="Look in the server's log for a crash or a restart, and check the network. "
                "`hubbub run --resume` repeats the interrupted conversations.",
            )
