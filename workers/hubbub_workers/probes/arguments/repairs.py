"""Derives the next calls to try from a failed call's error and from the calls that have succeeded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import SCRATCH_PREFIX, ProbeCase
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.documents import DOCUMENT_SUFFIXES
from hubbub_workers.probes.arguments.linked_values import (
    generate_linked_changes,
    iter_single_changes,
    sort_by_relevance,
)
from hubbub_workers.probes.arguments.listed_values import extract_described_values, extract_listed_values
from hubbub_workers.probes.arguments.numbers import generate_array_changes, generate_number_changes
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.scopes import ArgumentScope, iter_scopes
from hubbub_workers.probes.arguments.value_generator import ValueGenerator
from hubbub_workers.probes.arguments.value_policy import is_generated_value
from hubbub_workers.probes.arguments.variants import Probe, interleave_probes, omit_confirmation

_MAX_LINKED_CALLS = 4
_MAX_LINKED_VALUES = 3
_MAX_JOINT_CHANGES = 3
_MAX_OPTIONAL_VALUES = 6
_MAX_ADDED_ARGUMENTS = 6
_UNTYPED_VALUES: tuple[Any, ...] = ({}, 1, [])


@dataclass(frozen=True)
class RepairSources:
    """What the repairs of one tool's calls take their values from."""

    schema: ResolvedSchema
    generator: ValueGenerator
    model: ServerModel
    successful_calls: Sequence[ToolCallEvent]
    marked_ids: Json


def generate_repairs(failure: ToolCallContext, sources: RepairSources) -> Iterator[Probe]:
    """Variants of the failed call. The strategies alternate, so that a limit on the probe count omits none.

    The caller validates the variants against the input schema.
    """
    calls = sort_by_relevance(failure, sources.model, sources.successful_calls)
    return interleave_probes([repairer.generate_probes(calls) for repairer in _build_repairers(failure, sources)])


def generate_linked_probes(failure: ToolCallContext, sources: RepairSources, call: ToolCallEvent) -> Iterator[Probe]:
    """Variants of the failed call that refer to what the working `call` created or returned."""
    return interleave_probes([repairer.link_call(call) for repairer in _build_repairers(failure, sources)])


def _build_repairers(failure: ToolCallContext, sources: RepairSources) -> list[_ScopeRepairer]:
    scopes = iter_scopes(sources.schema, omit_confirmation(sources.schema, failure.arguments), failure.message)
    return [_ScopeRepairer(failure, scope, sources) for scope in scopes]


class _ScopeRepairer:
    def __init__(self, failure: ToolCallContext, scope: ArgumentScope, sources: RepairSources) -> None:
        self._failure = failure
        self._scope = scope
        self._sources = sources
        self._generator = sources.generator
        self._fields = [field for name, field in scope.schema.fields.items() if name in scope.values]
        self._suspects = self._find_suspects()

    def generate_probes(self, calls: list[ToolCallEvent]) -> Iterator[Probe]:
        """`calls` are the working calls of other tools, the most relevant first."""
        listed_values = extract_listed_values(self._failure, {*self._sources.model.tools, *self._scope.schema.fields})
        strategies = [
            self._add_named_arguments(listed_values),
            self._build_probes(self._use_listed_values(listed_values)),
            self._build_probes(self._use_stated_formats()),
            self._build_probes(self._change_numbers()),
            interleave_probes([self.link_call(call) for call in calls[:_MAX_LINKED_CALLS]]),
            self._build_probes(self._use_other_values()),
            self._build_probes(self._use_described_values()),
            self._add_other_arguments(),
        ]
        return interleave_probes(strategies)

    def link_call(self, call: ToolCallEvent) -> Iterator[Probe]:
        return self._build_probes(generate_linked_changes(self._scope, self._suspects, self._generator, call))

    def _build_probes(self, changes: Iterator[Json]) -> Iterator[Probe]:
        return (
            Probe(ProbeCase.BASELINE, self._scope.replace_values(change))
            for change in changes
            if not change.items() <= self._scope.values.items()
        )

    def _find_suspects(self) -> list[ResolvedSchema]:
        """The arguments whose value the error quotes, then those that it names. If there are none, all arguments.

        A value that has worked for a same-named argument is suspected only if it is quoted, or nothing else is.
        """
        values, message = self._scope.values, self._failure.message
        fields = {field.name: field for field in self._fields}
        quoted = [
            name for name in fields if any(contains_term(message, value) for value in get_scalar_values(values[name]))
        ]
        unproven = [
            name
            for name in fields
            if all(call.arguments.get(name) != values[name] for call in self._sources.successful_calls)
        ]
        named = [name for name in unproven if contains_term(message, name)]
        return [fields[name] for name in dict.fromkeys([*quoted, *named] or unproven or fields)]

    def _use_listed_values(self, listed_values: list[str]) -> Iterator[Json]:
        is_in_scratch = any(
            SCRATCH_PREFIX in str(value) and str(value).endswith(DOCUMENT_SUFFIXES)
            for value in self._failure.argument_values
        )
        return _iter_changes(
            {
                field.name: self._generator.filter_reusable(
                    field, listed_values, is_in_scratch=is_in_scratch, siblings=self._scope.values
                )
                for field in self._suspects
            },
            joint_count=0,
        )

    def _use_stated_formats(self) -> Iterator[Json]:
        return _iter_changes(
            {
                field.name: self._generator.generate_formatted_values(field, self._failure.message)
                for field in self._suspects
            }
        )

    def _use_described_values(self) -> Iterator[Json]:
        """The enumerations and examples anywhere in the tool's description, which may concern another argument."""
        values_by_name = {}
        for index, field in enumerate(self._suspects):
            text = f"{field.description}\n\n{get_description(self._failure.tool)}"
            choices = [] if field.is_free_text or field.is_id else extract_described_values(text)
            # Consecutive examples often belong to consecutive arguments, as in ('kg', 'lb').
            examples = self._generator.generate_tool_examples(field)
            values_by_name[field.name] = [*self._generator.filter_reusable(field, choices), *examples[index:]]
        return _iter_changes(values_by_name)

    def _use_other_values(self) -> Iterator[Json]:
        """The values of the result fields that feed each argument, and the other generated values."""
        values_by_name = {}
        for field in self._suspects:
            linked_values = self._sources.model.find_argument_values(self._failure.name, field.name)
            values_by_name[field.name] = [
                *self._generator.filter_reusable(field, linked_values)[:_MAX_LINKED_VALUES],
                *self._generator.generate_values(field),
                *self._generator.generate_unused_values(field),
                *(() if "type" in field.merged else _UNTYPED_VALUES),
            ]
        return _iter_changes(values_by_name)

    def _change_numbers(self) -> Iterator[Json]:
        """A destructive tool is excluded, because a number may select what it destroys."""
        if not self._generator.policy.may_destroy_data:
            values, message = self._scope.values, self._failure.message
            yield from generate_array_changes(self._fields, values, self._generator)
            named_fields = [field for field in self._fields if contains_term(message, field.name)]
            yield from generate_number_changes(named_fields, values, message)
            yield from generate_number_changes(self._fields, values, message)

    def _add_named_arguments(self, listed_values: list[str]) -> Iterator[Probe]:
        """Add the omitted arguments that the error names: together, unless they are alternatives, and singly."""
        message, values_by_name = self._failure.message, {}
        for field in self._get_omitted_fields():
            if field.type == "boolean":
                values_by_name[field.name] = [True] if self._can_confirm(field) else []
            elif contains_term(message, field.name):
                values = self._generate_added_values(field)
                values_by_name[field.name] = [
                    *values[:1],
                    *self._generator.filter_reusable(field, listed_values),
                    *values[1:],
                ]
        fields = [field for field in self._get_omitted_fields() if values_by_name.get(field.name)]
        # Two numbers, such as the bounds of a range, belong together even among alternatives.
        yield from self._add_together([field for field in fields if field.type in ("integer", "number")])
        if not message_patterns.ALTERNATIVES_PATTERN.search(message):
            yield from self._add_together(fields)
        yield from map(self._add_argument, iter_single_changes(values_by_name))

    def _add_other_arguments(self) -> Iterator[Probe]:
        """An update may need any one of its optional arguments, and its error need not name them."""
        if any(contains_term(self._failure.message, value) for value in self._failure.argument_values):
            return
        fields = [field for field in self._get_omitted_fields() if field.type != "boolean"][:_MAX_ADDED_ARGUMENTS]
        for field in fields:
            yield from (self._add_argument({field.name: each}) for each in self._generate_added_values(field)[:1])
        yield from self._add_together(fields)

    def _add_together(self, fields: list[ResolvedSchema]) -> Iterator[Probe]:
        values = {
            field.name: value
            for field in fields
            if field.type != "boolean"
            for value in self._generate_added_values(field)[:1]
        }
        return self._build_probes(iter([values] if len(values) > 1 else []))

    def _generate_added_values(self, field: ResolvedSchema) -> list[Any]:
        """The default is excluded, because the failed call already had its effect."""
        values = (value for value in self._generator.generate_values(field) if value != field.merged.get("default"))
        return list(islice(values, _MAX_OPTIONAL_VALUES))

    def _add_argument(self, change: Json) -> Probe:
        arguments = self._scope.replace_values(change)
        if self._scope.is_nested:
            return Probe(ProbeCase.BASELINE, arguments)
        return Probe(ProbeCase.OPTIONAL, arguments, next(iter(change)))

    def _get_omitted_fields(self) -> list[ResolvedSchema]:
        return [field for name, field in self._scope.schema.fields.items() if name not in self._scope.values]

    def _can_confirm(self, flag: ResolvedSchema) -> bool:
        """Whether `flag` confirms an operation on a record that probes created. No other flag, such as `force`, is
        set in response to an error.
        """
        values = self._scope.values
        references = [field.name for field in self._fields if field.is_id or field.is_name]
        return (
            flag.is_confirmation_flag
            and not self._scope.is_nested
            and bool(references)
            and all(
                is_generated_value(values[name]) or self._sources.marked_ids.get(name) == values[name]
                for name in references
            )
        )


def _iter_changes(values_by_name: dict[str, list[Any]], joint_count: int = _MAX_JOINT_CHANGES) -> Iterator[Json]:
    """Arguments such as a source and a destination can share one mistake, so they first change together."""
    values_by_name = {name: values for name, values in values_by_name.items() if values}
    if len(values_by_name) > 1:
        for joint_values in islice(zip(*values_by_name.values(), strict=False), joint_count):
            yield dict(zip(values_by_name, joint_values, strict=True))
    yield from iter_single_changes(values_by_name)
