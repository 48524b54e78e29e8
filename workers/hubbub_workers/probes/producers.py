"""Selects the tools that can create or list what an unreached tool needs, and builds the calls to them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from hubbub import Json
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word, split_identifier
from hubbub_workers.inspection.server_model import OPERATION_BY_VERB, PREPOSITIONS
from hubbub_workers.inspection.text import split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.known_formats import CREATE_TABLE_STATEMENT, is_sql_argument
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.scopes import iter_scopes
from hubbub_workers.probes.arguments.tool_roles import CREATE_VERBS, STORE_VERBS, UNDO_VERBS
from hubbub_workers.probes.arguments.value_policy import is_generated_value
from hubbub_workers.probes.targets import ProbeTarget

_MAX_ERROR_WORDS = 30
_NON_ENTITY_WORDS = ID_WORDS | PREPOSITIONS | CREATE_VERBS | set(OPERATION_BY_VERB) | {"name"}
_UNRELATED_SETUP_SCORE = 0.1
"""A tool such as `connect` shares no word with the tools that need it."""


def rank_producers(
    consumer: ProbeTarget, failures: list[ToolCallContext], targets: Iterable[ProbeTarget]
) -> list[ProbeTarget]:
    """The reached `targets` whose names share a noun with `consumer`, its arguments or its errors. Best first."""
    nouns_by_target = {target: _get_nouns(target) for target in targets}
    tool_counts = Counter(noun for nouns in nouns_by_target.values() for noun in nouns)
    argument_names = [
        name for each in failures[:1] for scope in iter_scopes(consumer.schema, each.arguments) for name in scope.values
    ]
    error_words = [word for each in failures[-2:] for word in split_words(each.message)[:_MAX_ERROR_WORDS]]
    word_sets = [
        {word for name in names for word in split_identifier(name)}
        for names in ([consumer.name], argument_names, error_words)
    ]

    def score_producer(producer: ProbeTarget) -> float:
        nouns = nouns_by_target[producer]
        overlap = math.fsum(tool_counts[noun] ** -0.5 for words in word_sets for noun in nouns & words)
        is_creator = not producer.is_read_only and contains_any_word(producer.name, CREATE_VERBS)
        is_source = producer.is_reader or contains_any_word(producer.name, STORE_VERBS) or _find_sql_argument(producer)
        weight = 4 if is_creator else 3 if is_source and can_repeat_call(producer) else 1
        if producer.is_teardown and contains_any_word(consumer.name, UNDO_VERBS):
            weight = 5
        return weight * overlap / (1 + len(nouns.difference(*word_sets))) + is_creator * _UNRELATED_SETUP_SCORE

    scores = {target: score_producer(target) for target in nouns_by_target if target.successful_calls}
    return sorted((target for target in scores if scores[target]), key=lambda target: -scores[target])


def can_repeat_call(producer: ProbeTarget) -> bool:
    """Whether another call to `producer` can create a record, restore a precondition or list new records."""
    if producer.is_reader:
        return contains_any_word(producer.name, frozenset({"list"})) or not producer.schema.required
    return not producer.is_teardown


def generate_producer_arguments(producer: ProbeTarget, record_name: str) -> Iterator[Json]:
    """Calls to try until one works: the first working call with `record_name` as its record's name, then unchanged."""
    arguments = dict(producer.successful_calls[0].arguments)
    if sql_argument := _find_sql_argument(producer):
        yield arguments | {sql_argument: CREATE_TABLE_STATEMENT}
    elif not producer.is_reader:
        candidates = [
            (rank, scope.replace_values({name: record_name}))
            for scope in iter_scopes(producer.schema, arguments)
            for name, field in scope.schema.fields.items()
            if (rank := _rank_record_name(producer, field, scope.values.get(name)))
        ]
        if candidates and producer.schema.is_valid_value(renamed := max(candidates, key=lambda each: each[0])[1]):
            yield renamed
    yield arguments


def _rank_record_name(producer: ProbeTarget, field: ResolvedSchema, value: object) -> int:
    """How likely `field` is to name the record that `producer` creates, and not its parent. 0 if it cannot."""
    if not isinstance(value, str) or field.choices or "/" in value:
        return 0
    other_words = set(split_identifier(field.name)) - ID_WORDS - {"name", "title"}
    if (field.is_name or is_generated_value(value)) and other_words <= set(split_identifier(producer.name)[-1:]):
        return 3
    return 2 if field.is_name else int(field.is_free_text)


def _find_sql_argument(producer: ProbeTarget) -> str | None:
    if producer.is_reader:
        return None
    description = get_description(producer.tool)
    fields = (producer.schema.fields[name] for name in producer.schema.required)
    return next((field.name for field in fields if is_sql_argument(field, description)), None)


def _get_nouns(target: ProbeTarget) -> set[str]:
    return (set(split_identifier(target.name)) - _NON_ENTITY_WORDS) | (
        {"table"} if _find_sql_argument(target) else set()
    )
