"""Recognises failures that a call's arguments did not cause: a backend outage, and an unmet precondition."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from hubbub.schemas.probes import ProbeCase
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description

LOOKUP_VERBS = build_word_set("get list search find read fetch query show view describe lookup browse")
_MIN_OUTAGE_TOOL_COUNT = 2
_VARIABLE_TOKEN_PATTERN = re.compile(r"[\d/]")
_ALTERNATIVE_STEP_PATTERN = re.compile(r"\bor (?:call|run|set|configure|select|start|open|connect)\b", re.IGNORECASE)
_NAME_TOKEN_PATTERN = re.compile(r"\w(?:[\w.-]*\w)?")


def compute_error_signature(context: ToolCallContext) -> str:
    """The call's message without the tool's name and the tokens that vary by request: numbers, ids and paths."""
    tokens = context.message.replace(context.name, "").split()
    return " ".join(token for token in tokens if not _VARIABLE_TOKEN_PATTERN.search(token))


def find_outage_calls(
    calls_by_tool: Mapping[str, Sequence[ToolCallContext]], has_failed: Callable[[ToolCallContext], bool]
) -> set[ToolCallContext]:
    """The failed calls whose error does not depend on the input, because several tools also give it to a control.

    A control is a valid call to a tool that never succeeded, or the repeat of a read that succeeded earlier. Unless
    one control has no arguments or is such a repeat, half of the tools must fail: a few may share an input format.
    """
    signatures: dict[ToolCallContext, str] = {}
    tools_by_signature: dict[str, set[str]] = defaultdict(set)
    proven_signatures = set()
    for name, contexts in calls_by_tool.items():
        failures = [context for context in contexts if has_failed(context)]
        has_success = any(context.call.status == "ok" and not has_failed(context) for context in contexts)
        for context in failures:
            signatures[context] = compute_error_signature(context)
            is_repeat = context.probe_case == ProbeCase.MONITOR_READ
            if (is_repeat or not (has_success or context.validation_error)) and not _refers_to_input(context):
                tools_by_signature[signatures[context]].add(name)
                if is_repeat or not context.arguments:
                    proven_signatures.add(signatures[context])
    outage_signatures = {
        signature
        for signature, names in tools_by_signature.items()
        if len(names) >= _MIN_OUTAGE_TOOL_COUNT
        and (signature in proven_signatures or 2 * len(names) >= len(calls_by_tool))
    }
    return {context for context, signature in signatures.items() if signature in outage_signatures}


def _refers_to_input(context: ToolCallContext) -> bool:
    patterns = (message_patterns.NOT_FOUND_PATTERN, message_patterns.INVALID_PATTERN) if context.arguments else ()
    return any(pattern.search(context.message) for pattern in patterns) or any(
        contains_term(context.message, name) for name in context.properties
    )


def find_setup_tools(text: str, tool_name: str, tool_names: Iterable[str]) -> list[str]:
    """The tools other than `tool_name` that `text` names, except those that only look up values."""
    tokens = set(_NAME_TOKEN_PATTERN.findall(text))
    return [
        name
        for name in tool_names
        if name in tokens
        and name != tool_name
        and not contains_any_word(name, LOOKUP_VERBS)
        # A one-word name, such as `set`, also occurs as an ordinary word.
        and (len(split_identifier(name)) > 1 or re.search(rf"(?i:[`'\"]|\b(?:call|run|use) ){re.escape(name)}", text))
    ]


def has_setup_alternative(context: ToolCallContext, argument: str, tool_names: Iterable[str]) -> bool:
    """Whether the error, or the description of `argument`, names a step that makes `argument` unnecessary."""
    text = f"{context.message} {get_description(context.properties.get(argument))}"
    return bool(find_setup_tools(text, context.name, tool_names) or _ALTERNATIVE_STEP_PATTERN.search(context.message))
