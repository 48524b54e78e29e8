"""Decides which values from results, errors and descriptions a tool may receive."""

import re
from collections.abc import Iterable
from typing import Any

from hubbub import Json
from hubbub.core.identifiers import compute_fingerprint
from hubbub.schemas.probes import SCRATCH_PREFIX
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.json_schema import get_properties, get_required_names
from hubbub_workers.inspection.result_content import get_leaves, get_scalar_values
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.tool_roles import (
    CREATE_VERBS,
    TEARDOWN_VERBS,
    is_file_reader,
    is_marked_destructive,
    is_named_as_read,
)

SYNTHETIC_WORDS = ("hubbub", "probe")
_ADDRESS_PATTERN = re.compile(r"://|^(?:www\.|localhost|\d+\.\d+\.\d+\.\d+)|\.(?:com|net|org|io|dev|ai)\b")
_FILE_PATTERN = re.compile(r"\A[/~.]|\.[a-z]{2,4}\Z")
_PROJECT_PATH_PATTERN = re.compile(r"\A/|(?:\A|/)\.hubbub|hubbub[\w.-]{0,60}\.(?:ya?ml|json|db|key|dump)\Z")
_IDENTIFIER_PATTERN = re.compile(r"[\w-]{1,64}")
_FILE_WORDS = build_word_set("path file filename filepath dir directory")
_EXECUTABLE_ARGUMENT_WORDS = _FILE_WORDS | build_word_set("command cmd script code sql query statement arg")
_RECIPIENT_WORDS = build_word_set("to cc bcc recipient email phone address channel user contact")
_CATEGORY_WORDS = build_word_set("type kind role")
_SELECTOR_SAMPLES = ("*", "//*", ".", "$", "main", "master", "HEAD~1")


class ValuePolicy:
    def __init__(self, tool: Json, *, writes: bool) -> None:
        """`writes` means that `tool` is not known to be read-only."""
        self._tool_words = set(split_identifier(tool["name"]))
        self._is_destructive = is_marked_destructive(tool)
        self._is_file_reader = is_file_reader(tool)
        self.writes = writes
        self.may_change_data = writes and not is_named_as_read(tool)
        self.may_destroy_data = self.may_change_data and bool(self._is_destructive or self._tool_words & TEARDOWN_VERBS)

    def accepts_real_values(self, schema: ResolvedSchema) -> bool:
        """A write receives a real id, or a real scope such as a workspace, but not the name of what it may destroy."""
        if schema.is_id or not self.writes or (self._is_file_reader and contains_any_word(schema.name, _FILE_WORDS)):
            return True
        if contains_any_word(schema.name, _EXECUTABLE_ARGUMENT_WORDS):
            return False
        return not self.may_change_data or self._is_scope(schema)

    def accepts_listed_value(self, schema: ResolvedSchema, value: Any, sibling_names: Iterable[str] = ()) -> bool:
        """Whether the argument `schema` may receive `value`, which the server has returned or listed.

        `sibling_names` are the call's arguments. Beside an id, a type only narrows what the call selects.
        """
        if not self.writes or is_own_name(value):
            return True
        last_word = split_identifier(schema.name)[-1:]
        if last_word == ("code",):
            return bool(_IDENTIFIER_PATTERN.fullmatch(str(value)))
        if self.may_change_data and not schema.is_id and _FILE_PATTERN.search(str(value)):
            return False
        has_id = any(contains_any_word(name, ID_WORDS) for name in sibling_names)
        return self.accepts_real_values(schema) or (has_id and not _CATEGORY_WORDS.isdisjoint(last_word))

    def accepts_example(self, schema: ResolvedSchema, example: Any) -> bool:
        """A write receives no example of a command, a query or a path. A `code` may also be an identifier."""
        if not self.writes:
            return True
        if isinstance(example, dict | list):
            names = [schema.name, *(step for path, _ in get_leaves(example) for step in path)]
            return not (self.may_destroy_data or "/" in str(example)) and not any(
                contains_any_word(name, _EXECUTABLE_ARGUMENT_WORDS | _RECIPIENT_WORDS) for name in names
            )
        words = split_identifier(schema.name)
        if len(words) > 1 and _EXECUTABLE_ARGUMENT_WORDS.intersection(words) == {"code"}:
            return bool(_IDENTIFIER_PATTERN.fullmatch(str(example)))
        return _EXECUTABLE_ARGUMENT_WORDS.isdisjoint(words)

    def accepts_sample(self, sample: str) -> bool:
        """Whether the tool may receive the `sample` of a known format. Some, such as `*`, select existing data."""
        return not (self.may_change_data and sample in _SELECTOR_SAMPLES) and not (
            self.may_destroy_data and sample == "HEAD"
        )

    def _is_scope(self, schema: ResolvedSchema) -> bool:
        words, required_names = split_identifier(schema.name), get_required_names(schema.root)
        names_own_entity = not self._tool_words.isdisjoint(words)
        if contains_any_word(schema.name, _RECIPIENT_WORDS):
            return False
        if schema.is_free_text:
            # `add_row(table_name)` adds to what the argument names, but `run_task(job_name)` acts on it.
            is_create = not (self._tool_words.isdisjoint(CREATE_VERBS) or self.may_destroy_data)
            return is_create and schema.is_name and len(words) > 1 and not names_own_entity
        if self._is_destructive:
            is_top_level = schema.name in get_properties(schema.root)
            return is_top_level and not names_own_entity and required_names[-1:] != [schema.name]
        # `write_page(page, text)` overwrites the page, but `set_status(id, status)` only takes the status.
        is_target = self._tool_words.issuperset(words) and required_names[:1] == [schema.name]
        return not (is_target and len(required_names) > 1) or not self._tool_words.isdisjoint(CREATE_VERBS)


def build_unused_name(tool_name: str) -> str:
    """A name that the probes of no other tool generate."""
    return f"hubbub{compute_fingerprint(tool_name)[:4]}"


def is_generated_value(value: Any) -> bool:
    return isinstance(value, str) and (value in SYNTHETIC_WORDS or "hubbub" in value) and not is_project_path(value)


def is_project_path(value: str) -> bool:
    """Whether `value` may be a user's file, such as `hubbub.yaml`, which has the word that marks generated values."""
    return SCRATCH_PREFIX not in value and bool(_PROJECT_PATH_PATTERN.search(value))


def is_own_name(value: Any) -> bool:
    """Whether `value` is one word that a probe generated, or that the server derived from one."""
    return is_generated_value(value) and len(value.split()) == 1


def contains_address(value: Any) -> bool:
    """Whether `value` has a URL or a host name, at any depth."""
    return any(_ADDRESS_PATTERN.search(str(scalar)) for scalar in get_scalar_values(value))
