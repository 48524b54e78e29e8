"""Detectors of the protocol outside tool calls. They run only on the traces of checks and replays."""

from collections.abc import Callable, Iterable

from hubbub.schemas.detections import Detection
from hubbub_workers.detectors.protocol import messages, oauth, requests, tool_list_changes, transport
from hubbub_workers.detectors.trace_index import TraceIndex

PROTOCOL_DETECTORS: tuple[Callable[[TraceIndex], Iterable[Detection]], ...] = (
    messages.detect_invalid_tool_results,
    messages.detect_invalid_messages,
    messages.detect_invalid_progress,
    requests.detect_failed_requests,
    requests.detect_repeated_cursor,
    tool_list_changes.detect_tools_added_later,
    transport.detect_process_leak,
    transport.detect_single_use_transport,
    transport.detect_notification_status,
    transport.detect_unchecked_origin,
    transport.detect_blocked_cors,
    oauth.detect_oauth_misconfiguration,
)
