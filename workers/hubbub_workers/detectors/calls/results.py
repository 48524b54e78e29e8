"""Detects malformed results, and the parts of a result that each client drops."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import unquote

from hubbub.core.text import format_excerpt
from hubbub.schemas.clients.facts import UNEMULATED_GRADES
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import ClientChange, ConnectedEvent
from hubbub.schemas.probes import SCRATCH_PREFIX, ProbeCase
from hubbub.schemas.trace import get_result_text
from hubbub_workers.detectors.client_changes import exclude_tolerant_clients, summarize_client_changes
from hubbub_workers.detectors.native_captures import get_measured_result_changes
from hubbub_workers.detectors.probe_data import uses_probe_data
from hubbub_workers.detectors.server.protocol import FIRST_VERSION_WITHOUT_INITIALIZE
from hubbub_workers.detectors.shared_causes import normalize_message
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.results.presentation import has_valid_null, present_result
from hubbub_workers.inspection import content_parity
from hubbub_workers.inspection.schema_validation import find_schema_error, find_validation_error
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_nested

_BLOCK_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}
_REPEATED_READ_CASES = (ProbeCase.MONITOR_READ, ProbeCase.SEQUENTIAL, ProbeCase.CONCURRENT)
_NON_MODEL_ORIGINS = ("setup", "teardown", "state", "app")
_MAX_CAPTION_CHARS = 500
"""A longer text beside an image may already give the model what it needs."""


def detect_malformed_result(trace_index: TraceIndex) -> Iterator[Detection]:
    for context in trace_index.calls:
        if problem := _find_result_format_error(context) or _find_structured_type_error(trace_index, context):
            yield trace_index.build_call_detection(
                "protocol-violation",
                "error",
                context,
                key="malformed",
                passing_events=[
                    each.call.seq
                    for each in trace_index.get_valid_successes(context.name)[:20]
                    if not _find_result_format_error(each)
                ][:1],
                title=f"A result of {context.name} is malformed",
                detail=f"For {context.quoted_arguments}, {problem}. Clients that validate it fail the call.",
                shared_cause=f"malformed:{problem.partition(': ')[0]}",
                fix=f"Correct the result of `{context.name}`, in which {problem}. "
                'A valid result is {"content": [{"type": "text", "text": "…"}], "isError": false}.',
            )


def is_malformed_result(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether `detect_malformed_result` reports the call."""
    return bool(_find_result_format_error(context) or _find_structured_type_error(trace_index, context))


def _find_result_format_error(context: ToolCallContext) -> str | None:
    result = context.call.result
    if result is None or ("content" not in result and "structuredContent" in result):
        return None
    if not isinstance(blocks := result.get("content"), list):
        return "`content` is not an array"
    if not isinstance(result.get("isError") or False, bool):
        return "`isError` is not a boolean"
    for block in blocks:
        if (fields := _BLOCK_FIELDS.get(str(get_nested(block, "type")))) is None:
            return f"a block of `content` has no known type: {format_excerpt(block, 80)}"
        for name, expected_type in fields.items():
            if not isinstance(block.get(name), expected_type):
                return f"the `{name}` of a {block['type']} block is missing or has the wrong type"
    return None


def _find_structured_type_error(trace_index: TraceIndex, context: ToolCallContext) -> str | None:
    if isinstance(get_nested(context.call.result, "structuredContent"), dict | None):
        return None
    is_legacy_protocol = any(
        connected.protocol < FIRST_VERSION_WITHOUT_INITIALIZE for connected in trace_index.get_events(ConnectedEvent)
    )
    return "`structuredContent` is not an object" if is_legacy_protocol else None


def detect_output_schema_mismatch(trace_index: TraceIndex) -> Iterator[Detection]:
    for name, contexts in trace_index.calls_by_tool.items():
        schema = get_nested(trace_index.tools, name, "outputSchema")
        if not isinstance(schema, dict):
            continue
        problems = {
            each: _find_output_error(each, schema)
            for each in contexts
            if trace_index.has_succeeded(each) and not each.validation_error
        }
        for context, problem in problems.items():
            if problem and not _find_result_format_error(context) and not find_schema_error(schema):
                detection = trace_index.build_call_detection(
                    "output-schema-mismatch",
                    "error",
                    context,
                    passing_events=[other.call.seq for other, other_problem in problems.items() if not other_problem][
                        :1
                    ],
                    title=f"A result of {name} does not match its output schema",
                    detail=f"For {context.quoted_arguments}, {problem}. Clients that check it fail the call.",
                    shared_cause=_get_output_error_cause(problem),
                    fix=_suggest_output_fix(context, schema),
                )
                is_tolerant = partial(_accepts_invalid_output, trace_index, context)
                yield exclude_tolerant_clients(trace_index, detection, is_tolerant)


def _accepts_invalid_output(trace_index: TraceIndex, context: ToolCallContext, profile: ClientProfile) -> bool:
    """Whether there is evidence that the client passes the call's result to its model."""
    measured = get_measured_result_changes(trace_index, profile.name) or {}
    if replayed_changes := [
        measured[each.call.seq]
        for each in trace_index.calls_by_tool[context.name]
        if each.call.seq in measured and _find_output_error(each, context.tool["outputSchema"])
    ]:
        return all(change.rule != "output-rejected" for changes in replayed_changes for change in changes)
    return profile.get_evidence_grade("output_check") not in ("spec", "unknown", *UNEMULATED_GRADES) and all(
        change.rule != "output-rejected" for change in present_result(context.call, context.tool, profile).changes
    )


def detect_error_schema_mismatch(trace_index: TraceIndex) -> Iterator[Detection]:
    """The TypeScript SDK validates any `structuredContent`, even that of a result with `isError`."""
    for context in trace_index.calls:
        schema = context.tool.get("outputSchema")
        if context.call.status != "error" or not isinstance(schema, dict):
            continue
        structured = get_nested(context.call.result, "structuredContent")
        if (
            structured is None
            or find_schema_error(schema)
            or not (problem := find_validation_error(schema, structured))
        ):
            continue
        yield trace_index.build_call_detection(
            "output-schema-mismatch",
            "warning",
            context,
            key="error-result",
            title=f"An error result of {context.name} does not match its output schema",
            detail=f"For {context.quoted_arguments}, `structuredContent` violates the schema at {problem}. "
            "Clients that check it give the model a validation error in place of the tool's message.",
            shared_cause="error-result",
            fix=f"Omit `structuredContent` from the error results of `{context.name}`, and put the reason in the text.",
        )


def _find_output_error(context: ToolCallContext, schema: dict[str, Any]) -> str | None:
    structured = get_nested(context.call.result, "structuredContent")
    if structured is None:
        return None if has_valid_null(context.call.result or {}, schema) else "the result has no `structuredContent`"
    problem = find_validation_error(schema, structured)
    return problem and f"`structuredContent` violates the schema at {problem}"


def _get_output_error_cause(problem: str) -> str:
    """`problem` without values. The name of a missing property distinguishes causes, so it is kept."""
    path, separator, message = problem.rpartition(": ")
    if message.endswith("is a required property"):
        return f"{normalize_message(path, '')}{separator}{message}"
    return normalize_message(path or problem, "")


def _suggest_output_fix(context: ToolCallContext, schema: dict[str, Any]) -> str:
    structured = get_nested(context.call.result, "structuredContent")
    if structured is None:
        return f"Return `structuredContent` from `{context.name}`, or remove its `outputSchema`."
    problem = format_excerpt(find_validation_error(schema, structured))
    return f"Correct the `structuredContent` or the `outputSchema` of `{context.name}` ({problem})."


def select_distinct_results(trace_index: TraceIndex) -> list[ToolCallContext]:
    """The call with the largest result for each tool and each structure that clients may treat differently.

    Results that are only a short text come last.
    """
    largest: dict[object, ToolCallContext] = {}
    for context in sorted(_iter_presentable_calls(trace_index), key=lambda each: -each.call.size):
        result, schema = context.call.result or {}, context.tool.get("outputSchema")
        if _is_size_representative(context):
            structure = (
                frozenset(block["type"] for block in result.get("content", ())),
                "structuredContent" in result and bool(content_parity.find_text_only_values(context)),
                "structuredContent" in result and bool(content_parity.find_structured_only_values(context)),
                isinstance(schema, dict) and bool(_find_output_error(context, schema)),
            )
            largest.setdefault((context.name, structure), context)
    return sorted(largest.values(), key=partial(_is_short_text_result, trace_index))


def _iter_presentable_calls(trace_index: TraceIndex) -> Iterator[ToolCallContext]:
    """The calls with valid arguments and a well-formed, successful result that a model could receive."""
    for context in trace_index.calls:
        if context.call.origin in _NON_MODEL_ORIGINS or context.probe_case in _REPEATED_READ_CASES:
            continue
        if trace_index.has_succeeded(context) and not (context.validation_error or _find_result_format_error(context)):
            yield context


def _is_size_representative(context: ToolCallContext) -> bool:
    # The size of a scratch directory's content depends on the earlier probes, and not on the user's data.
    is_scratch_data = any(SCRATCH_PREFIX in str(value) for value in context.argument_values)
    return context.probe_case != ProbeCase.BOUND and not is_scratch_data


def detect_result_loss(trace_index: TraceIndex) -> Iterator[Detection]:
    measured = {client: get_measured_result_changes(trace_index, client) for client in trace_index.profiles}
    emulated_by_result: dict[tuple[str, int], dict[str, list[ClientChange]]] = {}
    for context in _iter_presentable_calls(trace_index):
        if (result_key := (context.name, id(context.call.result))) not in emulated_by_result:
            emulated_by_result[result_key] = _emulate_result_changes(trace_index, context)
        losses: dict[str, dict[str, ClientChange]] = defaultdict(dict)
        for client, changes_by_seq in measured.items():
            if changes_by_seq is not None:
                client_changes = changes_by_seq.get(context.call.seq, [])
            else:
                client_changes = emulated_by_result[result_key].get(client, [])
            for change in client_changes:
                if change.lost:
                    losses["result-cut" if change.rule == "result-spilled" else change.rule][client] = change
        for rule, changes in losses.items():
            yield from _build_loss_detections(trace_index, context, rule, changes)


def _emulate_result_changes(trace_index: TraceIndex, context: ToolCallContext) -> dict[str, list[ClientChange]]:
    """The changes that each client's profile makes to the call's result, by client name."""
    if _is_short_text_result(trace_index, context):
        return {}
    return {
        client: present_result(context.call, context.tool, profile).changes
        for client, profile in trace_index.profiles.items()
    }


def _is_short_text_result(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether the result is one text payload within every client's limit, so that no client drops any of it."""
    blocks = get_nested(context.call.result, "content")
    if len(context.payloads) > 1 or not blocks or any(get_nested(block, "type") != "text" for block in blocks):
        return False
    limits = (profile.result_limit for profile in trace_index.profiles.values())
    return all(context.call.size < limit.size for limit in limits if limit) and all(
        get_nested(block, "text") for block in blocks
    )


def _build_loss_detections(
    trace_index: TraceIndex, context: ToolCallContext, rule: str, changes: dict[str, ClientChange]
) -> Iterator[Detection]:
    name, call = context.name, f"For {context.quoted_arguments}"
    if rule == "result-cut" and _is_size_representative(context):
        has_probe_data = uses_probe_data(trace_index, context)
        preface = f"{call}, the result {'holds data that probes wrote, and ' if has_probe_data else ''}is truncated."
        yield trace_index.build_call_detection(
            "result-too-large",
            context=context,
            passing_events=[
                each.call.seq
                for each in trace_index.get_valid_successes(name)
                if each.call.size < context.call.size / 4
            ][:1],
            title=f"A result of {name} is too large for some clients",
            shared_cause=f"{rule}:probe-data" if has_probe_data else rule,
            fix=f"`{name}` returned {context.call.size:,} bytes for {context.quoted_arguments}. "
            "Return a summary, or one page or section with a way to get the next.",
            **summarize_client_changes(changes, "note" if has_probe_data else "warning", preface),
        )
    elif hidden := _describe_hidden_content(context, rule):
        title, preface, fix = hidden
        fields = summarize_client_changes(changes, _get_hidden_content_severity(context, rule), f"{call}, {preface}.")
        fields |= {
            "loss_scope": "call",
            "key": rule,
            "shared_cause": rule,
            "passing_events": [],
            "title": title,
            "fix": fix,
        }
        yield trace_index.build_call_detection("result-hidden", context=context, **fields)


def _get_hidden_content_severity(context: ToolCallContext, rule: str) -> Severity:
    if rule == "blocks-withheld" and len(get_result_text(context.call)) > _MAX_CAPTION_CHARS:
        return "note"
    return "warning" if rule in ("blocks-withheld", "links-withheld") else "error"


def _describe_hidden_content(context: ToolCallContext, rule: str) -> tuple[str, str, str] | None:
    name = context.name
    if rule == "text-withheld" and (missing := content_parity.find_text_only_values(context)):
        return (
            f"{name} returns data only in its text, which some clients drop",
            _format_missing_values(missing, "the text"),
            f"Add the text values of `{name}`, such as “{format_excerpt(missing[0], 60)}”, to `structuredContent`.",
        )
    if (
        rule == "structured-withheld"
        and not _has_app(context)
        and (missing := content_parity.find_structured_only_values(context))
    ):
        title = f"{name} returns data only in structuredContent, which some clients drop"
        fix = f"In `{name}`, also return the JSON of `structuredContent` in a text block."
        return title, _format_missing_values(missing, "`structuredContent`"), fix
    if rule == "blocks-withheld" and _has_image_without_app(context):
        fix = f"Describe the image of `{name}` in the result's text, and in its `structuredContent` if it has one."
        return f"Some clients drop the images that {name} returns", "the result has an image", fix
    if rule == "links-withheld" and (uris := _find_link_only_uris(context)):
        fix = f"In `{name}`, also state each link's URI in a text block."
        return f"Some clients drop the resource links that {name} returns", _format_missing_values(uris, "a link"), fix
    return None


def _find_link_only_uris(context: ToolCallContext) -> list[str]:
    text = get_result_text(context.call)
    blocks = get_nested(context.call.result, "content")
    uris = [block["uri"] for block in blocks if block["type"] == "resource_link" and block["uri"] not in text]
    # A link to the record or file that an argument names tells the model nothing new.
    suffixes = tuple(f"/{str(value).lstrip('/')}" for value in context.argument_values)
    return [uri for uri in uris if not (text and unquote(uri).endswith(suffixes))]


def _format_missing_values(missing: list[Any], location: str) -> str:
    return f"{', '.join(f'“{format_excerpt(value, 60)}”' for value in missing[:3])} can be read only in {location}"


def _has_app(context: ToolCallContext) -> bool:
    """An app displays the data to the user, so the model needs only a summary."""
    meta = get_nested(context.tool, "_meta")
    keys = (("ui", "resourceUri"), ("ui/resourceUri",), ("openai/outputTemplate",))
    return any(get_nested(meta, *path) for path in keys)


def _has_image_without_app(context: ToolCallContext) -> bool:
    return not _has_app(context) and any(
        block["type"] == "image" for block in get_nested(context.call.result, "content")
    )
