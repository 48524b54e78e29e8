"""Detects invalid arguments that a tool accepts."""

from collections.abc import Iterator

from hubbub.core.text import format_excerpt, format_final_quote
from hubbub.schemas.detections import Detection
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.error_as_success import find_rejection_phrases, get_failure_keys
from hubbub_workers.inspection.failure_causes import LOOKUP_VERBS
from hubbub_workers.inspection.failure_reports import is_failure_report
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word
from hubbub_workers.inspection.json_schema import get_required_names
from hubbub_workers.inspection.missing_records import is_missing_record_result
from hubbub_workers.inspection.result_content import get_leaf_key, get_leaves, get_scalar_values
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description, get_nested

_MAX_HEADING_CHARS = 200


def detect_invalid_input_accepted(trace_index: TraceIndex) -> Iterator[Detection]:
    for context in trace_index.calls:
        if not (
            context.validation_error or context.probe_case == ProbeCase.UNKNOWN_ID
        ) or not trace_index.has_succeeded(context):
            continue
        if _may_be_refusal(context):
            continue
        successes = trace_index.get_valid_successes(context.name)
        if context.validation_error and _is_harmful(context, successes):
            problem, reason = (
                "arguments that its schema forbids",
                f"breaks the schema ({format_excerpt(context.validation_error)})",
            )
            shared_cause, fix = "schema", _suggest_validation(context)
        elif (
            not context.validation_error
            and _is_lookup(trace_index, context)
            and _returns_wrong_record(context, successes)
        ):
            problem, reason = "an unknown id, and returns another record", "matches no record"
            shared_cause = "unknown-id"
            fix = f"In `{context.name}`, return `isError: true` when no record matches `{context.varied_argument}`."
        else:
            continue
        yield trace_index.build_call_detection(
            "invalid-input-accepted",
            "warning",
            context,
            title=f"{context.name} accepts {problem}",
            detail=f"For {context.quoted_arguments}, which {reason}, the call succeeded: "
            f"{format_final_quote(context.payloads[-1] if context.payloads else '')} The model cannot see its mistake.",
            shared_cause=shared_cause,
            fix=fix,
            replay=[step.to_replay_step() for step in (*_get_baseline_calls(context, successes), context)],
        )


def _may_be_refusal(context: ToolCallContext) -> bool:
    """Whether the result reads as a refusal, from which the model can see its mistake, although it has no flag."""
    if is_failure_report(context) or is_missing_record_result(context) or any(map(get_failure_keys, context.payloads)):
        return True
    texts = [payload for payload in context.payloads[:1] if isinstance(payload, str)]
    return any(find_rejection_phrases(text.strip().partition("\n")[0][:_MAX_HEADING_CHARS]) for text in texts)


def _suggest_validation(context: ToolCallContext) -> str:
    if missing_names := [name for name in get_required_names(context.schema) if name not in context.arguments]:
        invalid_input = f"a call without `{missing_names[0]}`"
    elif (name := context.varied_argument) in context.arguments:
        invalid_input = f"“{format_excerpt(context.arguments[name], 40)}” for `{name}`"
    else:
        invalid_input = context.quoted_arguments
    return f"Validate the arguments of `{context.name}`, and reject {invalid_input} with `isError: true`."


def _get_baseline_calls(context: ToolCallContext, successes: list[ToolCallContext]) -> list[ToolCallContext]:
    """The successful calls that a replay needs for comparison with `context`."""
    if context.probe_case not in (ProbeCase.UNKNOWN_ID, ProbeCase.OUT_OF_RANGE):
        return []
    return list({str(other.arguments.get(context.varied_argument)): other for other in reversed(successes)}.values())


def _is_harmful(context: ToolCallContext, successes: list[ToolCallContext]) -> bool:
    """Ignoring an extra key, clamping a number, parsing "5" as 5 and applying a default are lenient, not harmful."""
    required = get_required_names(context.schema)
    if any(name not in context.arguments and not _has_fallback(context.properties.get(name)) for name in required):
        return True
    if context.probe_case in (ProbeCase.WRONG_TYPE, ProbeCase.OUTSIDE_ENUM):
        # A tool without data may return before it reads an optional argument.
        has_no_data = bool(successes) and all(other.is_empty for other in successes)
        return context.varied_argument in required or not has_no_data
    return context.probe_case == ProbeCase.OUT_OF_RANGE and _is_unclamped(context, successes)


def _has_fallback(schema: object) -> bool:
    if not isinstance(schema, dict):
        return False
    nullable = "null" in str(schema.get("type")) or "'null'" in str(schema.get("anyOf"))
    return "default" in schema or nullable or "default" in get_description(schema).lower()


def _is_unclamped(context: ToolCallContext, successes: list[ToolCallContext]) -> bool:
    """Whether the result echoes the out-of-range number, or differs from the results for the bounds and the default."""
    leaves = get_leaves(context.payloads)
    if any(
        (get_leaf_key(path), value) == (context.varied_argument, context.arguments[context.varied_argument])
        for path, value in leaves
    ):
        return True
    name = context.varied_argument
    bounds = [get_nested(context.properties, name, keyword) for keyword in ("minimum", "maximum")]
    tried_values = [other.arguments.get(name) for other in successes]
    if not all(bound in tried_values for bound in bounds if bound is not None) or bounds == [None, None]:
        return False
    comparable_calls = [
        other for other in successes if other.arguments | {name: context.arguments[name]} == context.arguments
    ]
    return all(len(get_leaves(other.payloads)) != len(leaves) for other in comparable_calls or successes)


def _is_lookup(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """A write may repeat an earlier result because it changed nothing, or because its idempotency key is the same."""
    return trace_index.suite.server.is_marked_read_only(context.tool) or contains_any_word(context.name, LOOKUP_VERBS)


def _returns_wrong_record(context: ToolCallContext, successes: list[ToolCallContext]) -> bool:
    """Whether the tool returns distinct records for known ids, and returned one of them for an unknown id."""
    name = context.varied_argument
    if not contains_any_word(name, ID_WORDS) or name not in get_required_names(context.schema):
        return False
    known_id_calls = [other for other in successes if other.arguments.get(name) in get_scalar_values(other.payloads)]
    return {other.payloads[:1] == context.payloads[:1] for other in known_id_calls} == {True, False}
