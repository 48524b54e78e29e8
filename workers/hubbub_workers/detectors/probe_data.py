"""Recognises calls whose size and duration depend on data that probes wrote."""

from collections import Counter

from hubbub.core.json_codec import encode_json
from hubbub.schemas.probes import SCRATCH_PREFIX
from hubbub.schemas.trace import get_result_text
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.tool_calls import ToolCallContext

_MIN_MARKER_COUNT = 10
"""Generated text contains "hubbub". With fewer occurrences, the probes' records are a small part of a large result."""
_MIN_RECORD_COUNT = 5
"""Any other text shows the probes' records if this many calls wrote it, and the result has it as often."""
_MIN_TEXT_CHARS = 4
_MAX_SCANNED_CHARS = 100_000


def uses_probe_data(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether the call reads scratch files, or its result grew during the check or repeats text that probes wrote."""
    if any(SCRATCH_PREFIX in str(value) for value in context.argument_values):
        return True
    if context.probe_case and _has_grown(trace_index, context):
        return True
    writes = [each for each in trace_index.write_probes if each.call.seq < context.call.seq]
    if not writes:
        return False
    result_text = get_result_text(context.call)[:_MAX_SCANNED_CHARS]
    write_counts = Counter(text for each in writes for text in each.free_texts if len(text) >= _MIN_TEXT_CHARS)
    return result_text.count("hubbub") >= _MIN_MARKER_COUNT or any(
        write_count >= _MIN_RECORD_COUNT and result_text.count(text) >= _MIN_RECORD_COUNT
        for text, write_count in write_counts.items()
        if text not in context.argument_values
    )


def _has_grown(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether any call to the tool returned, before `context`, over twice as much as it had the first time."""
    first_sizes: dict[bytes, int] = {}
    return any(
        each.call.size > 2 * first_sizes.setdefault(encode_json(each.arguments), each.call.size)
        for each in trace_index.get_valid_successes(context.name)
        if each.call.seq <= context.call.seq
    )
