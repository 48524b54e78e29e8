"""Tests that what a create or an update wrote reads back the same."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.records import find_field, flatten_record
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.stored_values import contains_text, is_adjacent_date, is_equivalent, parse_number
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import (
    EntityCatalog,
    build_hypothesis,
    read_hypothesis,
)
from hubbub_workers.probes.experiments.writes.field_values import (
    MARKER_PATTERN,
    collect_writable_fields,
    generate_marker,
    generate_value,
    is_marked,
)
from hubbub_workers.probes.experiments.writes.record_store import NOT_RETURNED, CreatedRecord, RecordRead, RecordStore
from hubbub_workers.probes.experiments.writes.updates import RecordUpdater, iter_update_calls

_LONG_TEXT_WORDS = build_word_set("note comment body content description text message bio detail")
_NAME_WORDS = build_word_set("name title label subject email")
"""A server may derive an id or a file name from these, so they receive no long text."""
_NON_ASCII_WORD = "東京"
_LONG_TEXT_PADDING = "lorem ipsum dolor sit amet " * 12
_LENGTH_LIMIT_PATTERN = re.compile(r"truncat|shorten|preview|excerpt|snippet|\d+ char|\.\.\.|…|ascii", re.IGNORECASE)
_ROUNDING_PATTERN = re.compile(r"\b(?:round|whole|integer|nearest|truncat)", re.IGNORECASE)
_MAX_SINGLE_FIELD_TRIALS = 6
_FALSY_VALUE_FIX = "Test whether {} is present, and not whether its value is truthy."


@dataclass
class _Trial:
    """One write, and the read that followed it."""

    values: Json
    write_call: ToolCallEvent
    read: RecordRead


_WriteValues = Callable[[Json], Awaitable[_Trial | None]]
"""Writes values by dotted path. Returns None if the server refuses them."""


@dataclass
class _Mismatch:
    path: str
    trial: _Trial
    summary: str
    """Follows the tool's name in the title. `{}` stands for the arguments."""
    fix: str
    is_conversion: bool = False
    """Whether the value is stored but altered, which has one cause in all tools that write the field."""


def form_read_back_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    catalog = EntityCatalog(session)
    for tools in catalog.writable_entities:
        fractional_fields = _find_fractional_fields(catalog.get_records(tools.entity))
        creator = tools.creator and catalog.get_tool_model(tools.creator.tool, tools.creator.arguments)
        if tools.creator and creator and creator.calls and creator.operation == "create":
            yield build_hypothesis(
                "write-mismatch", "create", tools, tools.creator, fractional_fields=fractional_fields
            )
        for template in iter_update_calls(catalog, tools):
            is_inferred = catalog.get_tool_model(template.tool, template.arguments).operation != "update"
            yield build_hypothesis(
                "write-mismatch",
                "update",
                tools,
                template,
                is_inferred=is_inferred,
                fractional_fields=fractional_fields,
            )


def _find_fractional_fields(records: list[Json]) -> list[str]:
    """The paths at which some record has a decimal fraction, which shows that the field is not an integer."""
    items = (item for record in records for item in flatten_record(record).items())
    return list(dict.fromkeys(path for path, value in items if 0 < (parse_number(value) or 0) % 1 < 1))


async def run_create_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Create two records that differ in every argument. An argument is ignored if both store the same value."""
    tools, _ = read_hypothesis(hypothesis)
    async with RecordStore(session, tools) as store:
        created = await store.send_create()
        if session.has_succeeded(created.call) and not (await store.locate_record(created)).read:
            return await _evaluate_missing_record(store, created)

        async def write_values(values: Json) -> _Trial | None:
            record = await store.send_create(values)
            read = (await store.locate_record(record)).read if session.has_succeeded(record.call) else None
            return _Trial(values, record.call, read) if read else None

        return await _TrialRunner(store, hypothesis, write_values).run_trials(created.read)


async def run_update_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Write two different values to every field. An argument is ignored if its field never changes."""
    tools, template = read_hypothesis(hypothesis)
    async with RecordStore(session, tools) as store, RecordUpdater(store, template) as updater:

        async def write_values(values: Json) -> _Trial | None:
            call = await updater.update_record(values)
            return _Trial(values, call, updater.latest_read) if call else None

        initial_read = updater.latest_read
        result = await _TrialRunner(store, hypothesis, write_values).run_trials(initial_read)
        # A tool that is not named as an update may instead copy or preview the record.
        if hypothesis.parameters.get("is_inferred") and _find_markers(updater.latest_read) <= _find_markers(
            initial_read
        ):
            raise InconclusiveError(f"{template.tool} stored no text in the {tools.noun}, so it may not be an update.")
        return result


def _find_markers(read: RecordRead) -> set[str]:
    return set(MARKER_PATTERN.findall(str(read.content)))


async def _evaluate_missing_record(store: RecordStore, created: CreatedRecord) -> ExperimentResult:
    """Absence from a list proves nothing, because a list may filter by default. The get tool must refuse the id."""
    getter, noun, tool = store.tools.getter, store.tools.noun, created.call.tool
    reason = f"No read returned the marker of the {noun} that {tool} created."
    if not getter or store.is_write_deferred(created.call):
        raise InconclusiveError(reason)
    existing_id, control = await store.select_existing_record(getter)
    record_ids = [
        each for each in store.find_returned_ids(created) if _get_id_format(each) == _get_id_format(existing_id)
    ]
    if not record_ids or await store.read_record(record_ids[0]):
        raise InconclusiveError(reason)
    failed_read = store.session.get_calls(getter.tool)[-1]
    return confirm_hypothesis(
        title=f"{tool} reports success, but stores no {noun}",
        detail=f"It returned the id {format_excerpt(record_ids[0])}, which {getter.tool} does not find, "
        f"although it finds an existing {noun}.",
        fix=f"Commit the new {noun} to the store that {getter.tool} reads before {tool} returns.",
        evidence=[created.call, failed_read],
        control=[control.call],
        severity="error",
    )


def _get_id_format(record_id: Any) -> str:
    return re.sub(r"[0-9a-f]*\d[0-9a-f]*", "9", str(record_id))


class _TrialRunner:
    def __init__(self, store: RecordStore, hypothesis: Hypothesis, write_values: _WriteValues) -> None:
        _, template = read_hypothesis(hypothesis)
        self._fractional_fields = dict.fromkeys(hypothesis.parameters.get("fractional_fields", ()))
        self._store, self._template, self._write_values = store, template, write_values
        self._fields = collect_writable_fields(store.get_schema(template), template.id_argument)
        self._mismatches: list[_Mismatch] = []
        self._trials: list[_Trial] = []

    async def run_trials(self, first_read: RecordRead | None) -> ExperimentResult:
        """Write all fields in one call or, if the server refuses that combination, each field alone."""
        if first_read is None:
            raise InconclusiveError(f"{self._template.tool} did not create a {self._store.tools.noun}.")
        paths = [
            path
            for path, field in self._fields.items()
            if self._store.get_value(first_read, path) is not NOT_RETURNED or is_marked(generate_value(field, 0))
        ]
        if paths and not await self._compare_fields(paths) and len(paths) > 1:
            for path in paths[:_MAX_SINGLE_FIELD_TRIALS]:
                await self._compare_fields([path])
        if self._mismatches:
            return self._build_result()
        if not self._trials:
            raise InconclusiveError(f"No value that {self._template.tool} accepted has a field in a read.")
        return refute_hypothesis("The written values were read back.", [trial.read.call for trial in self._trials])

    async def _compare_fields(self, paths: list[str]) -> bool:
        """Returns False if the server refused a write."""
        first = await self._write_values({path: generate_value(self._fields[path], 0) for path in paths})
        second = first and await self._write_values({path: self._generate_other_value(path, first) for path in paths})
        if not (first and second):
            return False
        returned_paths = [path for path in paths if self._store.get_value(second.read, path) is not NOT_RETURNED]
        mismatches = [mismatch for path in returned_paths if (mismatch := self._compare_trials(path, first, second))]
        if mismatches and self._store.is_write_deferred(second.write_call) and len(mismatches) == len(returned_paths):
            raise InconclusiveError(f"{self._template.tool} may apply its changes later.")
        self._trials += [first, second] if returned_paths else []
        self._mismatches += mismatches
        if not mismatches:
            stored_paths = [
                path
                for path in returned_paths
                if is_equivalent(second.values[path], self._store.get_value(second.read, path))
            ]
            await self._compare_edge_values(stored_paths, second)
            await self._compare_fractions(stored_paths, second)
        return True

    def _generate_other_value(self, path: str, first: _Trial) -> Any:
        field = self._fields[path]
        value = generate_value(field, 1, self._store.get_value(first.read, path))
        return generate_value(field, 1) if value is None else value

    def _compare_trials(self, path: str, first: _Trial, second: _Trial) -> _Mismatch | None:
        """Normalization maps two distinct values to two distinct values, so it matches none of these rules."""
        trials, choices = (first, second), self._fields[path].choices
        pairs = [(trial.values[path], self._store.get_value(trial.read, path)) for trial in trials]
        failed_trials = [trial for trial, pair in zip(trials, pairs, strict=True) if not is_equivalent(*pair)]
        if not failed_trials:
            return None
        if pairs[0][1] == pairs[1][1]:
            if is_marked(pairs[0][0]) and any(
                contains_text(trial.read.content, str(trial.values[path])) for trial in failed_trials
            ):
                return None
            if pairs[1][0] is False and failed_trials == [second]:
                return _Mismatch(path, second, "does not store false in {}", _FALSY_VALUE_FIX)
            fix = "Pass {} through to the stored record, or remove it from the input schema."
            return _Mismatch(path, failed_trials[0], "does not store {}", fix)
        if all(is_adjacent_date(*pair) for pair in pairs):
            return _Mismatch(
                path,
                first,
                "shifts {} by one day",
                "Store {} as a date, with no time zone conversion.",
                is_conversion=True,
            )
        if len(failed_trials) == 2 and all(stored in choices for _, stored in pairs):
            return _Mismatch(path, first, "stores another value for {}", "Correct the mapping of the values of {}.")
        return None

    async def _compare_edge_values(self, stored_paths: list[str], control: _Trial) -> None:
        """Write zero, and long non-ASCII text, to the fields that stored the values of `control`."""
        edge_values = {
            path: value for path in stored_paths if (value := _generate_edge_value(self._fields[path])) is not None
        }
        if not await self._write_edge_values(edge_values, control):
            # The server may have refused long text in a field that is not named like prose.
            conventional_values = {
                path: value
                for path, value in edge_values.items()
                if not value or contains_any_word(self._fields[path].name, _LONG_TEXT_WORDS)
            }
            if conventional_values != edge_values:
                await self._write_edge_values(conventional_values, control)

    async def _compare_fractions(self, stored_paths: list[str], control: _Trial) -> None:
        """Write a number that ends in .5, which any rounding to decimal places preserves."""
        values = {
            path: value
            for path in stored_paths
            if (field := self._fields[path]).type == "number" and find_field(self._fractional_fields, field.name)
            for value in (control.values[path] // 1 - 1.5, control.values[path] // 1 + 1.5)
            if value > 0 and field.is_valid_value(value)
        }
        if not values or not (trial := await self._write_values(values)):
            return
        description = get_description(self._store.session.get_tool(self._template.tool))
        for path, value in values.items():
            statements = f"{description} {self._fields[path].description} {trial.write_call.result}"
            stored = parse_number(self._store.get_value(trial.read, path))
            if stored in (value - 0.5, value + 0.5) and not _ROUNDING_PATTERN.search(statements):
                fix = "Parse and store {} as a decimal number, or declare it as an integer."
                self._mismatches.append(
                    _Mismatch(path, trial, "drops the decimal fraction of {}", fix, is_conversion=True)
                )

    async def _write_edge_values(self, edge_values: Json, control: _Trial) -> bool:
        """Returns False if the server refused them."""
        markers = {
            path: generate_value(self._fields[path], 0) for path, each in control.values.items() if is_marked(each)
        }
        if not edge_values or not (trial := await self._write_values(markers | edge_values)):
            return False
        for path, value in edge_values.items():
            if mismatch := self._compare_text(path, trial) if value else self._compare_zero(path, trial, control):
                self._mismatches.append(mismatch)
        return True

    def _compare_zero(self, path: str, trial: _Trial, control: _Trial) -> _Mismatch | None:
        """Zero is ignored if the field keeps its previous value. Any other result may be a minimum or a default."""
        is_ignored = is_equivalent(control.values[path], self._store.get_value(trial.read, path))
        return _Mismatch(path, trial, "does not store 0 in {}", _FALSY_VALUE_FIX) if is_ignored else None

    def _compare_text(self, path: str, trial: _Trial) -> _Mismatch | None:
        """A list may abbreviate text, so only a get tool's result is compared."""
        first_marker, *_, last_marker = trial.values[path].split()
        # Other fields hold the same words, so only the text after this field's marker is compared.
        content = " ".join(map(str, get_scalar_values(trial.read.content))).casefold()
        stored_text = " ".join(part[: len(trial.values[path]) // 4] for part in content.split(first_marker)[1:])
        definitions = [self._store.session.get_tool(name) for name in (self._template.tool, self._store.reader_name)]
        statements = [
            *map(get_description, definitions),
            self._fields[path].description,
            str(trial.read.content),
            str(trial.write_call.result),
        ]
        # A field that does not keep words and spaces holds a code or a slug.
        is_prose = contains_text(stored_text, "lorem ipsum")
        if not (self._store.tools.getter and is_prose) or _LENGTH_LIMIT_PATTERN.search(" ".join(statements)):
            return None
        if not contains_text(trial.read.content, last_marker):
            fix = "Store the whole of {}, or declare its `maxLength` and refuse longer text."
            return _Mismatch(path, trial, "silently truncates {}", fix, is_conversion=True)
        if not any(contains_text(stored_text, form) for form in (_NON_ASCII_WORD, "u6771", "&#", "%E6")):
            return _Mismatch(
                path, trial, "corrupts non-ASCII text in {}", "Store and read {} as UTF-8.", is_conversion=True
            )
        return None

    def _build_result(self) -> ExperimentResult:
        first, tool = self._mismatches[0], self._template.tool
        names = format_name_list([each.path for each in self._mismatches if each.summary == first.summary])
        observations = [
            f"`{each.path}` was written as {format_excerpt(each.trial.values[each.path], 60)} and read back as "
            f"{format_excerpt(self._store.get_value(each.trial.read, each.path), 60)}."
            for each in self._mismatches[:3]
        ]
        control = next(trial for trial in self._trials if trial is not first.trial)
        return confirm_hypothesis(
            title=f"{tool} {first.summary.format(names)}",
            detail=f"The call reported success, and {first.trial.read.call.tool} read the {self._store.tools.noun} "
            f"afterwards. {' '.join(observations)}",
            fix=first.fix.format(names),
            evidence=[first.trial.write_call, first.trial.read.call],
            control=[control.write_call, control.read.call],
            severity="error",
            shared_cause=f"{self._store.tools.entity}:{first.summary.format(first.path)}"
            if first.is_conversion
            else None,
        )


def _generate_edge_value(field: ResolvedSchema) -> Any:
    value: Any = None
    if field.type in ("integer", "number") and not field.choices:
        value = 0
    elif (
        field.type == "string"
        and (contains_any_word(field.name, _LONG_TEXT_WORDS) or not contains_any_word(field.name, _NAME_WORDS))
        and is_marked(generate_value(field, 0))
    ):
        value = f"{generate_marker()} Zoë {_NON_ASCII_WORD} {_LONG_TEXT_PADDING}{generate_marker()}"
    return value if value is not None and field.is_valid_value(value) else None
