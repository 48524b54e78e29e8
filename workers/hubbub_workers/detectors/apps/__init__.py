"""Detectors for the `app-` finding kinds, which read the browser's measurements."""

from collections.abc import Iterator

from hubbub.schemas.detections import Detection
from hubbub.schemas.events import AppViewEvent, ConversationKind
from hubbub_workers.detectors.apps.csp import detect_csp_blocked
from hubbub_workers.detectors.apps.layout import detect_app_overflow, detect_low_contrast
from hubbub_workers.detectors.apps.render_failures import (
    detect_app_load_failure,
    detect_app_not_rendered,
    detect_app_script_error,
    detect_skipped_apps,
    detect_unevaluated_apps,
)
from hubbub_workers.detectors.apps.renders import collect_renders
from hubbub_workers.detectors.isolation import run_detectors_isolated
from hubbub_workers.detectors.trace_index import TraceIndex


def detect_app_faults(trace_index: TraceIndex) -> Iterator[Detection]:
    if not trace_index.get_events(AppViewEvent):
        return
    started = trace_index.started
    yield from run_detectors_isolated([detect_app_load_failure], trace_index, started)
    renders = collect_renders(trace_index)
    yield from run_detectors_isolated(
        (
            detect_app_not_rendered,
            detect_csp_blocked,
            detect_app_script_error,
            detect_app_overflow,
            detect_low_contrast,
        ),
        renders,
        started,
    )
    if started.kind == ConversationKind.CHECK:
        yield from run_detectors_isolated([detect_unevaluated_apps], renders, started)
        yield from detect_skipped_apps(trace_index)
