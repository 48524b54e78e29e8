"""Infers from a tool's name whether it reads, sets up state or removes state."""

import re

from hubbub import Json
from hubbub.schemas.suite.tool_names import DESTRUCTIVE_VERBS
from hubbub_workers.inspection.identifiers import build_word_set, split_identifier
from hubbub_workers.inspection.server_model import OPERATION_BY_VERB
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema, get_nested
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema

CREATE_VERBS = build_word_set("create add new insert register open start connect load init initialize import")
STORE_VERBS = build_word_set("save store set put write make define record log remember link attach assign use select")
"""The verbs of tools that either create a record or change one."""
TEARDOWN_VERBS = DESTRUCTIVE_VERBS | build_word_set(
    "clear flush unregister disconnect close unload stop end finish archive forget discard revoke rollback undo "
    "rename move trash rm del unlink detach cleanup prune"
)
"""The verbs of tools after which a record is no longer available under its id or name."""
UNDO_VERBS = build_word_set("restore reopen unarchive undelete recover")
SELECTION_VERBS = build_word_set("set select use switch open activate connect change cd")
_READ_VERBS = build_word_set(
    "get list search find read fetch show view describe count lookup preview validate explain analyze analyse "
    "calculate compare summarize inspect diff blame parse decode encode estimate compute predict"
)
_READ_NOUNS = build_word_set("info detail summary stat schema history")
_NOUN_LIKE_VERBS = build_word_set("list search view count preview diff estimate lookup compute")
_DESCRIBED_READ_VERBS = _READ_VERBS | build_word_set("return retrieve display check report")
_WRITE_WORDS = (
    TEARDOWN_VERBS
    | CREATE_VERBS
    | {verb for verb, operation in OPERATION_BY_VERB.items() if operation not in ("list", "get")}
    | build_word_set("and or run execute exec send apply replace append push pop mark sync refresh restore alter")
    | SELECTION_VERBS - {"cd"}
)
_FILE_OUTPUT_PATTERN = re.compile(
    r"sav(?:e|ing)|writ|out_|output(?:_| ?(?:file|path|dir))|export|download|dest|creat|generat"
    r"|stor(?:e|ing)|delet|remov|\bfix",
    re.IGNORECASE,
)


def is_named_as_read(tool: Json) -> bool:
    """Whether the name of `tool` describes only a read, and no annotation or enum value contradicts that."""
    words = split_identifier(tool["name"])
    # In `dump_schema` and `empty_list`, the read word is the object of a write, so the description must confirm it.
    has_read_verb = _READ_VERBS.intersection(words[:1]) or (_READ_VERBS - _NOUN_LIKE_VERBS).intersection(words[:-1])
    has_read_word = _READ_VERBS.intersection(words) or _READ_NOUNS.intersection(words[-1:])
    is_described_as_read = _DESCRIBED_READ_VERBS.intersection(split_identifier(get_description(tool))[:1])
    return (
        bool(has_read_verb or (has_read_word and is_described_as_read))
        and _WRITE_WORDS.isdisjoint(words)
        and get_nested(tool, "annotations", "readOnlyHint") is not False
        and not get_nested(tool, "annotations", "destructiveHint")
        and not _has_write_choice(tool)
    )


def _has_write_choice(tool: Json) -> bool:
    """Whether an argument of `tool` has a value such as `delete`, which may select a write."""
    choices = (choice for field in resolve_input_schema(tool).fields.values() for choice in field.choices)
    verbs = (verb for choice in choices for verb in split_identifier(str(choice))[:1])
    return any(verb in DESTRUCTIVE_VERBS or OPERATION_BY_VERB.get(verb) in ("update", "delete") for verb in verbs)


def is_file_reader(tool: Json) -> bool:
    """Whether `tool` is named as a read, and nothing in its definition suggests that it also writes a file."""
    return is_named_as_read(tool) and not _FILE_OUTPUT_PATTERN.search(
        f"{get_description(tool)} {get_input_schema(tool)}"
    )


def is_marked_destructive(tool: Json) -> bool:
    """Whether the name or the annotations of `tool` say that it destroys data."""
    has_verb = not DESTRUCTIVE_VERBS.isdisjoint(split_identifier(tool["name"]))
    return has_verb or bool(get_nested(tool, "annotations", "destructiveHint"))
