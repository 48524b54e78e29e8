"""Parses records from a result that is plain text: a table, blocks of labelled values, or one record per line."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from hubbub import Json
from hubbub_workers.inspection.identifiers import ID_WORDS, split_identifier

LINE_FIELD = "#line"
"""The field that holds a record's first line, without its bullet or number."""
INLINE_ID_FIELD = "#id"
"""The field that holds an unlabelled token that may be the record's id: a code span, or `B-1` in `Emma [B-1]`."""

_MAX_TEXT_CHARS = 200_000
_MAX_LINE_CHARS = 1000
_LINE_CACHE_SIZE = 4096
"""The results of one tool repeat the same lines under different filters, orders and limits."""
_ITEM_PATTERN = re.compile(r"(?:[-*•] |\d{1,6}[.)] |#{2,6} (?:\d{1,6}[.)] )?)")
_LABELLED_VALUE_PATTERN = re.compile(
    r"(?:^|[,;|(\[] ?|  | [-–—] | (?=\w{1,30}=))\**([^\W\d][\w ]{0,29}?)\**(?::\**\s+|=)"
    r"((?:\w++|[^\w\n])*?)"
    r"(?=$|[)\]](?:$|\W)| ?[,;|(\[] ?\**[^\W\d][\w ]{0,29}\**(?::\**\s|=)| \w{1,30}=| \| | [-–—] \w[\w ]{0,29}: )"
)
_QUOTED_ARGUMENT_PATTERN = re.compile(r"""(["'])([\w.-]+)\1,""")
"""An identifier that further arguments follow, as in `get_story(epic_id="EP-2", ...)`."""
_LEADING_ID_PATTERN = re.compile(
    r"[\[*`]{0,2}#?([A-Za-z]{1,12}[-_][\w-]{0,30}\d\w{0,30}|[A-Z]{1,5}\d{2,12}|[0-9a-f]{8}-[0-9a-f-]{27}"
    r"|(?<=[#\[])\d{1,20}|\d{1,20}(?=:\s| \||\t))(?![\w-])"
)
_NUMBER_PATTERN = re.compile(r"\d+")
_INLINE_ID_PATTERN = re.compile(
    r"`(?![A-Z][a-z]+`)([\w-]{1,80})`|[(\[]#(\d{1,20})[)\]]"
    r"|[(\[]([A-Za-z]{1,12}[-_][\w-]{0,30}\d\w{0,30}|[0-9a-f]{8}-[0-9a-f-]{27})[)\]]"
)
_TABLE_RULE_PATTERN = re.compile(r"[ |:+-]*-{3}[ |:+-]*")


def parse_text_records(text: str) -> tuple[list[Json], Json] | None:
    """The records that `text` lists and the labelled values outside them, or None if it is not a regular list."""
    lines = [line[:_MAX_LINE_CHARS].rstrip() for line in text[:_MAX_TEXT_CHARS].splitlines()]
    if (table := _parse_table(lines)) is not None:
        return table, parse_labelled_values([line for line in lines if "|" not in line])
    for split_records in (_split_items, _split_labelled_blocks, _split_id_lines, _split_words):
        if blocks := split_records(lines):
            record_lines = {line for block in blocks for line in block}
            envelope = parse_labelled_values([line for line in lines if line not in record_lines])
            return _add_inline_ids([_parse_block(*block) for block in blocks]), envelope
    return None


def parse_labelled_values(lines: Iterable[str]) -> Json:
    """The first value of each `label: value` or `label=value` in `lines`."""
    values: Json = {}
    for line in lines:
        if ":" in line or "=" in line:
            for label, value in _parse_labelled_line(line[:_MAX_LINE_CHARS]):
                values.setdefault(label, value)
    return values


@lru_cache(_LINE_CACHE_SIZE)
def _parse_labelled_line(line: str) -> list[tuple[str, str]]:
    pairs = _LABELLED_VALUE_PATTERN.findall(_strip_item_marker(line.strip()))
    pairs = [(label, match[2] if (match := _QUOTED_ARGUMENT_PATTERN.match(text)) else text) for label, text in pairs]
    return [(label.strip(), value) for label, text in pairs if (value := text.strip(" `\"'"))]


def _parse_table(lines: list[str]) -> list[Json] | None:
    for index, line in enumerate(lines[1:], 1):
        if "|" in lines[index - 1] and _TABLE_RULE_PATTERN.fullmatch(line):
            header, *rows = (
                [cell.strip(" *`") for cell in row.strip().strip("|").split("|")]
                for row in (lines[index - 1], *lines[index + 1 :])
            )
            return [dict(zip(header, row, strict=True)) for row in rows if len(row) == len(header)]
    return None


def _split_items(lines: list[str]) -> list[list[str]]:
    """Bulleted, numbered or headed items, each with the lines that continue it."""
    markers = [(match := _ITEM_PATTERN.match(line)) and _NUMBER_PATTERN.sub("9", match[0]) for line in lines]
    if not (first_marker := next(filter(None, markers), None)):
        return []
    blocks: list[list[str]] = []
    is_open = False
    for line, marker in zip(lines, markers, strict=True):
        if marker == first_marker:
            blocks.append([line])
            is_open = True
        elif is_open and line and (marker or line[0].isspace() or first_marker.startswith("#")):
            blocks[-1].append(line)
        elif not first_marker.startswith("#"):
            is_open = False
    # Bullets that each have one distinct label are the fields of a single record.
    seen_labels: set[str] = set()
    for block in blocks:
        labels = parse_labelled_values(block).keys()
        if len(labels) != 1 or labels <= seen_labels or _LEADING_ID_PATTERN.match(_strip_item_marker(block[0])):
            return blocks
        seen_labels.update(labels)
    return [] if len(blocks) > 1 else blocks


def _split_labelled_blocks(lines: list[str]) -> list[list[str]]:
    """Blocks that each start with the same label."""
    labels = [next(iter(parse_labelled_values([line])), None) for line in lines]
    label_counts = Counter(filter(None, labels))
    first_label = next((label for label, count in label_counts.items() if count > 1), None)
    blocks: list[list[str]] = []
    for line, label in zip(lines, labels, strict=True) if first_label else ():
        if label == first_label:
            blocks.append([line])
        elif blocks and label and label_counts[label] > 1:
            blocks[-1].append(line)
    return blocks


def _split_id_lines(lines: list[str]) -> list[list[str]]:
    """Lines that start with an id, if at most a header and a footer do not."""
    blocks = [[line] for line in lines if _LEADING_ID_PATTERN.match(line)]
    return blocks if sum(map(bool, lines)) - len(blocks) <= 2 else []


def _split_words(lines: list[str]) -> list[list[str]]:
    """Several lines of one word each, such as file names."""
    blocks = [[line] for line in lines if line]
    return blocks if len(blocks) > 1 and not any(" " in line for line in lines) else []


@lru_cache(_LINE_CACHE_SIZE)
def _parse_block(*block: str) -> Json:
    first_line = _strip_item_marker(block[0])
    if match := _LEADING_ID_PATTERN.match(first_line):
        values = parse_labelled_values([first_line[match.end() :].lstrip("]*`: "), *block[1:]])
        return {"id": match[1], **values, LINE_FIELD: first_line}
    return {**parse_labelled_values(block), LINE_FIELD: first_line}


def _add_inline_ids(records: list[Json]) -> list[Json]:
    """Set INLINE_ID_FIELD if no record has a labelled id, and the records' inline tokens are distinct."""
    if any(not ID_WORDS.isdisjoint(split_identifier(label)[-1:]) for label in set().union(*records)):
        return records
    matches = [_INLINE_ID_PATTERN.search(record[LINE_FIELD]) for record in records]
    tokens = [match and "".join(match.groups("")) for match in matches]
    if len(set(filter(None, tokens))) < sum(map(bool, tokens)):
        return records
    return [
        record | {INLINE_ID_FIELD: token} if token else record for record, token in zip(records, tokens, strict=True)
    ]


def _strip_item_marker(line: str) -> str:
    return line[match.end() :] if (match := _ITEM_PATTERN.match(line)) else line
