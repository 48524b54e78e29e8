"""Extracts the valid values that an error lists."""

import re
from collections.abc import Iterator

from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.tool_calls import ToolCallContext

_MAX_LISTED_VALUES = 4
_MAX_VALUE_CHARS = 120
_MAX_ITEM_SPACES = 5
_QUOTED_PATTERN = re.compile(r"""(?<!\w)["'`“‘«]([^\n"'`”’»]{1,120})["'`”’»]""")
_BULLET_PATTERN = re.compile(r"^ {0,8}[-*•] ([^\n:(]{1,120})", re.MULTILINE)
_LIST_PATTERN = re.compile(r"(?:[:：] |[\[(]|\b(?:one of|are|mean|such as|e\.g\.) )([^\n:：\[\]()]{1,400})")
_ENUMERATION_PATTERN = re.compile(r"(?<![\w-])[\w-]{1,30}(?:(?:,\s*|\s?[|/]\s?|,?\s+or\s+)[\w-]{1,30}){2,20}")
_SEPARATOR_PATTERN = re.compile(r"[,|、] ?(?:or |and )?| or | and ")


def extract_listed_values(context: ToolCallContext, excluded: set[str]) -> list[str]:
    """The items of the lists, and the quoted values, in the call's error. They are candidates that a call must test.

    The call's own argument names and values, and `excluded`, are omitted.
    """
    excluded = excluded | {*context.properties, *map(str, context.argument_values)}
    values = (value.strip().rstrip(".?!").strip("\"'`") for value in _iter_candidates(context))
    usable = (
        value for value in values if 0 < len(value) <= _MAX_VALUE_CHARS and value.removesuffix("()") not in excluded
    )
    return list(dict.fromkeys(usable))[:_MAX_LISTED_VALUES]


def extract_described_values(description: str) -> list[str]:
    """The words of each enumeration in `description`, such as "issue, todo or epic"."""
    items = (
        item for match in _ENUMERATION_PATTERN.finditer(description[:2000]) for item in re.findall(r"[\w-]+", match[0])
    )
    return list(dict.fromkeys(item for item in items if item not in ("or", "and")))[:_MAX_LISTED_VALUES]


def _iter_candidates(context: ToolCallContext) -> Iterator[str]:
    for payload in [*context.payloads, (context.call.error or {}).get("data")]:
        for path, value in get_leaves(payload):
            is_item = type(value) in (str, int) and any(step.startswith("#") for step in path)
            if is_item and str(value).count(" ") <= (_MAX_ITEM_SPACES if path[-1].startswith("#") else 0):
                yield str(value)
    yield from _BULLET_PATTERN.findall(context.message)
    # The valid values usually follow the description of the problem.
    for text in reversed(_LIST_PATTERN.findall(context.message)):
        items = _SEPARATOR_PATTERN.split(text.partition(". ")[0])
        yield from (item for item in items if len(item.split()) <= (3 if len(items) > 1 else 2))
    yield from _QUOTED_PATTERN.findall(context.message)
