"""Finds any statement that a list may be partial. A doubtful match counts, because it only prevents a finding."""

import re

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.result_content import get_result_payloads
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema
from hubbub_workers.probes.experiments.reads.argument_roles import PAGING_ROLES, find_roles, resolve_arguments
from hubbub_workers.probes.experiments.reads.listings import Listing

_PARTIAL_PATTERN = re.compile(
    r"\b(?:first|last|next|top|more|up to|at most|max(?:imum)?|cap(?:ped|s)?|some|few|sample|subset|preview|showing"
    r"|latest|newest|oldest|recent\w*|best|popular|featured|relevan\w+|rank\w*|suggest\w*|limit\w*|truncat\w+"
    r"|partial\w*|(?:in)?complete|omit\w*|remaining|narrow\w*|refine|pag(?:e|es|ed|ing|inat\w+)|cursor|continuation)\b",
    re.IGNORECASE,
)
_DEFAULT_SCOPE_PATTERN = re.compile(
    r"\b(?:default\w*|unless|otherwise|without|also|includ\w+|exclud\w+|hid\w+|today|week|month|history"
    r"|\d+|three|four|five|six|seven|eight|nine|ten|twelve|dozen|twenty|fifty|hundred)\b",
    re.IGNORECASE,
)
_LIST_NOUN_PATTERN = re.compile(r"\b(?:list|result|record|row|item|entr|return)", re.IGNORECASE)
_INTEGER_PATTERN = re.compile(r"\b\d{1,9}\b")
_MAX_STATUS_WORDS = 3


def find_definition_notice(tool: Json) -> str | None:
    """The paging or limit argument of `tool`, or the words in its name or descriptions that restrict its list."""
    roles = find_roles(tool)
    if argument := next((each for role, each in roles.items() if role in ("limit", *PAGING_ROLES)), None):
        return argument.name
    description = get_description(tool)
    names = (" ".join(split_identifier(name)) for name in (tool["name"], *get_properties(get_input_schema(tool))))
    texts = [description, *names, *(each.description for each in resolve_arguments(tool).values())]
    match = _PARTIAL_PATTERN.search("\n".join(texts)) or _DEFAULT_SCOPE_PATTERN.search(description)
    return match[0] if match else None


def find_instructions_notice(instructions: str, tool_name: str) -> str | None:
    """The words that restrict a list, in a sentence of `instructions` about lists or about `tool_name`."""
    for sentence in re.split(r"[.\n]", instructions):
        is_relevant = tool_name in sentence or _LIST_NOUN_PATTERN.search(sentence)
        if is_relevant and (match := _PARTIAL_PATTERN.search(sentence) or _DEFAULT_SCOPE_PATTERN.search(sentence)):
            return match[0]
    return None


def find_result_notice(listing: Listing) -> str | None:
    """A marker, a message or a larger total beside the records of `listing`."""
    record_count = len(listing.records)
    for path, value in listing.envelope.items():
        if not value:
            continue
        words = " ".join(split_identifier(path))
        is_message = isinstance(value, str) and len(value.split()) > _MAX_STATUS_WORDS
        is_larger_total = _INTEGER_PATTERN.fullmatch(str(value)) and int(value) > record_count
        if is_message or is_larger_total or _PARTIAL_PATTERN.search(f"{words} {value}"):
            return path
    record_numbers = set(_INTEGER_PATTERN.findall(format_json(listing.records)))
    for text in (payload for payload in get_result_payloads(listing.call) if isinstance(payload, str)):
        if match := _PARTIAL_PATTERN.search(text):
            return match[0]
        # A total is usually on the first or last line, where it counts even if a record has the same number.
        lines = text.strip().splitlines() or [""]
        outer_lines = [line for line in (lines[0], lines[-1]) if not _contains_record(line, listing)]
        numbers = set(_INTEGER_PATTERN.findall(text)) - record_numbers
        numbers.update(_INTEGER_PATTERN.findall("\n".join(outer_lines)))
        if totals := [number for number in numbers if int(number) > record_count]:
            return str(min(totals))
    return None


def _contains_record(line: str, listing: Listing) -> bool:
    return listing.keys[0] in line or listing.keys[-1] in line
