"""Detectors: pure functions from a trace and its clients' profiles to detections."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import Detection, merge_by_fingerprint
from hubbub.schemas.events import ConversationKind, TraceEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.suite import Suite
from hubbub_workers.detectors import apps, experiments
from hubbub_workers.detectors.calls import (
    capabilities,
    error_reporting,
    fixed_calls,
    invalid_input,
    results,
    side_effects,
    valid_input,
)
from hubbub_workers.detectors.collisions import remove_collision_detections
from hubbub_workers.detectors.conversation import add_conversation_detections
from hubbub_workers.detectors.isolation import run_detectors_isolated
from hubbub_workers.detectors.native_captures import detect_capture_summaries
from hubbub_workers.detectors.protocol import PROTOCOL_DETECTORS
from hubbub_workers.detectors.server import (
    client_refusals,
    concurrency,
    connection,
    coverage,
    discovery,
    other_servers,
    outages,
    protocol,
    tool_definitions,
)
from hubbub_workers.detectors.trace_index import TraceIndex

DETECTORS: tuple[Callable[[TraceIndex], Iterable[Detection]], ...] = (
    connection.detect_start_failed,
    connection.detect_stdout_noise,
    connection.detect_server_crash,
    outages.detect_outages,
    connection.detect_timeout,
    connection.detect_slow_tool,
    protocol.detect_malformed_message,
    protocol.detect_ended_session_status,
    protocol.detect_invalid_encoding,
    protocol.detect_incomplete_handshake,
    protocol.detect_unmatched_reply,
    concurrency.detect_second_client_refused,
    concurrency.detect_concurrent_call_failure,
    tool_definitions.detect_definition_problems,
    discovery.detect_discovery_loss,
    discovery.detect_provider_rejection,
    client_refusals.detect_client_refusals,
    other_servers.detect_server_conflicts,
    side_effects.detect_annotation_mismatch,
    side_effects.detect_destructive_read,
    side_effects.detect_read_counter,
    fixed_calls.detect_check_failed,
    fixed_calls.detect_teardown_failure,
    valid_input.detect_valid_input_rejected,
    invalid_input.detect_invalid_input_accepted,
    capabilities.detect_capability_required,
    results.detect_malformed_result,
    results.detect_output_schema_mismatch,
    results.detect_error_schema_mismatch,
    results.detect_result_loss,
    error_reporting.detect_internal_leak,
    error_reporting.detect_error_as_success,
    error_reporting.detect_unhelpful_error,
    experiments.detect_confirmed_hypotheses,
    apps.detect_app_faults,
    detect_capture_summaries,
    coverage.detect_untested_tools,
    coverage.detect_unlisted_tools,
    coverage.detect_unsupported_connection,
    coverage.detect_judge_failure,
)


def run_detectors(events: Sequence[TraceEvent], suite: Suite, profiles: Mapping[str, ClientProfile]) -> list[Detection]:
    """One detection for each cause in the trace `events`.

    Events after a `replay` note repeat earlier calls on a new connection. They only mark earlier detections as
    reproduced.
    """
    trace_index = TraceIndex(events, suite, profiles)
    if not (replay_notes := trace_index.get_notes(NoteTopic.REPLAY)):
        detections = add_conversation_detections(events, suite, list(_collect_detections(trace_index).values()))
        return remove_collision_detections(events, detections)
    # A capture is recorded last, and concerns the original events.
    original_events = [*events[: replay_notes[0].seq], *trace_index.get_notes(NoteTopic.NATIVE_CAPTURE)]
    original = _collect_detections(TraceIndex(original_events, suite, profiles))
    replayed = _collect_detections(TraceIndex([trace_index.started, *events[replay_notes[0].seq :]], suite, profiles))
    for fingerprint, detection in original.items():
        if fingerprint in replayed and detection.severity != "note":
            detection.confidence = "reproduced"
            detection.events = [*detection.events, *replayed[fingerprint].events]
    return add_conversation_detections(events, suite, list(original.values()))


def _collect_detections(trace_index: TraceIndex) -> dict[str, Detection]:
    is_probe_trace = trace_index.started.kind in ConversationKind.PROBE_KINDS
    detectors = (*DETECTORS, *PROTOCOL_DETECTORS) if is_probe_trace else DETECTORS
    detections = run_detectors_isolated(detectors, trace_index, trace_index.started)
    return merge_by_fingerprint(experiments.drop_explained_detections(trace_index, detections))
