"""Makes a failed call refer to what other calls created or returned."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import SCRATCH_PREFIX
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.result_content import get_leaf_key, get_leaves, get_result_payloads
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.text import split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.observed_values import ObservedValueIndex
from hubbub_workers.probes.arguments.paths import is_path_argument
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.scopes import ArgumentScope
from hubbub_workers.probes.arguments.value_generator import ValueGenerator
from hubbub_workers.probes.arguments.value_policy import is_generated_value, is_own_name

_MAX_STOP_WORD_CHARS = 3
_MAX_COMPARED_CHARS = 1000
_MAX_GUESSED_VALUES = 4
_MAX_OUTPUT_CHARS = 2000


def generate_linked_changes(
    scope: ArgumentScope, suspects: list[ResolvedSchema], generator: ValueGenerator, call: ToolCallEvent
) -> Iterator[Json]:
    """Changes to `scope` that use the arguments and the result of the working `call`.

    First all arguments whose names match change together. Then each of `suspects` takes values under other names.
    """
    results = ObservedValueIndex()
    results.index_call(call)
    sent_values = {get_leaf_key(path): value for path, value in reversed(get_leaves(call.arguments))}
    matches: Json = {}
    for name, field in scope.schema.fields.items():
        if name in scope.values:
            same_named = [sent_values[name]] if type(sent_values.get(name)) in (str, int) else []
            returned = results.suggest_values(field, generator.tool_name, [])[0] if _is_reference(field) else []
            if reusable := generator.filter_reusable(field, [*same_named, *returned], siblings=scope.values):
                matches[name] = reusable[0]
    yield matches
    keys = [value for value in reversed(sent_values.values()) if is_generated_value(value)]
    guesses = {
        field.name: _guess_values(
            field,
            generator,
            [*_find_output_texts(call, field, generator), *keys, *results.get_references(field, generator.tool_name)],
        )
        for field in suspects
        if _is_reference(field)
    }
    yield from (matches | change for change in iter_single_changes(guesses))
    # A tool that relates two records needs one of them to stay as it is.
    yield from ({name: value} for name, value in matches.items())


def iter_single_changes(values_by_name: dict[str, list[Any]]) -> Iterator[Json]:
    """Each change has one argument. The arguments alternate."""
    for values in zip_longest(*values_by_name.values()):
        yield from ({name: value} for name, value in zip(values_by_name, values, strict=True) if value is not None)


def sort_by_relevance(
    failure: ToolCallContext, model: ServerModel, calls: Sequence[ToolCallEvent]
) -> list[ToolCallEvent]:
    """First the calls to tools whose name and description share the rarest words with `failure` and its tool."""
    words_by_tool = {
        name: _extract_words(f"{name} {get_description(tool.definition)}") for name, tool in model.tools.items()
    }
    tool_counts = Counter(word for words in words_by_tool.values() for word in words)
    failure_words = _extract_words(failure.message) | words_by_tool[failure.name]

    def score_call(call: ToolCallEvent) -> float:
        return math.fsum(1 / tool_counts[word] for word in failure_words & words_by_tool[call.tool])

    return sorted(calls, key=lambda call: (score_call(call), call.seq), reverse=True)


@lru_cache(1024)
def _extract_words(text: str) -> frozenset[str]:
    words = split_words(text[:_MAX_COMPARED_CHARS].lower())
    return frozenset(word for word in words if len(word) > _MAX_STOP_WORD_CHARS)


def _find_output_texts(call: ToolCallEvent, field: ResolvedSchema, generator: ValueGenerator) -> list[str]:
    """What an encoder or a generator produced: a result of one word, or a field that the consumer is named after."""
    consumer_words = {*split_identifier(generator.tool_name), *split_identifier(field.name)} - {"name", "id"}
    return [
        value
        for payload in get_result_payloads(call)
        for path, value in get_leaves(payload)
        if isinstance(value, str)
        and 0 < len(value) <= _MAX_OUTPUT_CHARS
        and (consumer_words.intersection(split_identifier(get_leaf_key(path))[-1:]) if path else " " not in value)
    ][:1]


def _is_reference(field: ResolvedSchema) -> bool:
    """Whether a value for `field` can identify a record."""
    item = field.item_schema if field.type == "array" else field
    return not item.choices and (item.type == "string" or (item.type in ("integer", "number") and item.is_id))


def _guess_values(field: ResolvedSchema, generator: ValueGenerator, values: list[Any]) -> list[Any]:
    """Those of `values` that suit `field`. Scratch paths come first for a path argument, and last for any other."""
    is_path = is_path_argument(field.item_schema if field.type == "array" else field, generator.tool_name)
    if generator.policy.may_change_data and not field.is_id:
        values = list(filter(is_own_name, values))
    ordered = sorted(dict.fromkeys(values), key=lambda value: (SCRATCH_PREFIX in str(value)) != is_path)
    return generator.filter_reusable(field, ordered)[:_MAX_GUESSED_VALUES]
