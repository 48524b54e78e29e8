"""Generates valid values for a tool's arguments, in order of their chance of success."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub_workers.inspection.date_formats import find_format_family
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.examples import (
    extract_container_examples,
    extract_described_choices,
    extract_quoted_examples,
    extract_scalar_examples,
    iter_container_literals,
)
from hubbub_workers.probes.arguments.known_formats import (
    SQL_WRITE_BY_KEYWORD,
    is_sql_argument,
    iter_named_formats,
    iter_stated_formats,
)
from hubbub_workers.probes.arguments.observed_values import ObservedValueIndex
from hubbub_workers.probes.arguments.paths import is_json_path, is_path_argument
from hubbub_workers.probes.arguments.regex_examples import generate_matching_string
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_policy import (
    SYNTHETIC_WORDS,
    ValuePolicy,
    build_unused_name,
    contains_address,
    is_generated_value,
)

_MAX_VALUES = 10
_MAX_GENERATION_STEPS = 2000
_MAX_VALUE_DEPTH = 6
_MAX_OPTIONAL_FIELDS = 2


class ValueGenerator:
    """Never generates a URL or a host name, because a probe must not make the server connect anywhere."""

    def __init__(
        self,
        tool: Json,
        observed_values: ObservedValueIndex,
        *,
        writes: bool,
        suggest_paths: Callable[[ResolvedSchema, Json], list[str]] = lambda *_: [],
    ) -> None:
        self._suggest_paths = suggest_paths
        self._tool = tool
        self._observed_values = observed_values
        self.policy = ValuePolicy(tool, writes=writes)
        self._steps = 0

    @property
    def tool_name(self) -> str:
        return str(self._tool["name"])

    def generate_values(self, schema: ResolvedSchema) -> list[Any]:
        """Up to _MAX_VALUES values that are valid for `schema`. Empty if none can be generated."""
        self._steps = 0
        return self._generate_at_depth(schema, 0)

    def generate_unused_values(self, schema: ResolvedSchema) -> list[Any]:
        """A string that no other tool receives, for a name that another tool's probe has already taken."""
        return [build_unused_name(self.tool_name)] if schema.type == "string" else []

    def generate_formatted_values(self, schema: ResolvedSchema, error_message: str) -> list[Any]:
        """The values in the known formats that `error_message`, or else the descriptions or the tool's name, state."""
        item = schema.item_schema if schema.type == "array" else schema
        if item.type != "string" or item.choices or item.is_address or is_path_argument(item, self.tool_name):
            return []
        texts = [error_message, schema.description, self.tool_name, get_description(self._tool)]
        if is_sql_argument(item, " ".join(texts)):
            values = list(self._iter_sql_statements(" ".join(texts)))
        else:
            values = [value for text in texts for value in iter_stated_formats(item, text)]
        if self.policy.may_destroy_data:
            values = [value for value in values if is_generated_value(value) or (item.is_id and value.isdigit())]
        return self._filter_valid(schema, filter(self.policy.accepts_sample, dict.fromkeys(values)))

    def generate_tool_examples(self, schema: ResolvedSchema) -> list[Any]:
        """The examples in the descriptions that are valid for `schema`, whichever argument they illustrate."""
        if self.policy.may_destroy_data or schema.is_address or schema.is_duration:
            return []
        description = f"{schema.description}\n{get_description(self._tool)}"
        examples = [each for each in iter_container_literals(description) if self.policy.accepts_example(schema, each)]
        if schema.type == "string":
            quoted = (each for each in extract_quoted_examples(description) if each not in get_properties(schema.root))
            if self.policy.may_change_data:
                quoted = (each for each in quoted if " " not in each and not schema.is_id)
            examples = [*self.filter_reusable(schema, quoted), *map(format_json, filter(None, examples))]
        return self._filter_valid(schema, filter(None, examples))

    def filter_reusable(
        self,
        schema: ResolvedSchema,
        values: Iterable[Any],
        *,
        is_in_scratch: bool = False,
        siblings: Iterable[str] = (),
    ) -> list[Any]:
        """Those of the server's `values` that are valid for `schema`, and safe to send to the tool.

        `is_in_scratch` means that they name parts of a scratch document, such as sheets, which a write may destroy.
        `siblings` are the names of the call's arguments.
        """
        if schema.is_address or schema.is_duration:
            return []
        if not (is_in_scratch and schema.is_name):
            values = (value for value in values if self.policy.accepts_listed_value(schema, value, siblings))
        return self._filter_valid(schema, values)

    def _filter_valid(self, schema: ResolvedSchema, values: Iterable[Any]) -> list[Any]:
        is_array = schema.type == "array"
        coerced = (
            [coerce_to_schema_type(value, schema.item_schema)]
            if is_array and not isinstance(value, list)
            else coerce_to_schema_type(value, schema)
            for value in values
        )
        valid = (value for value in coerced if not contains_address(value) and schema.is_valid_value(value))
        return list(islice(valid, _MAX_VALUES))

    def _generate_at_depth(self, schema: ResolvedSchema, depth: int) -> list[Any]:
        self._steps += 1
        if depth > _MAX_VALUE_DEPTH or self._steps > _MAX_GENERATION_STEPS or schema.is_address:
            return []
        values: list[Any] = []
        for value in islice(self._iter_candidates(schema, depth), 50):
            if value not in values and not contains_address(value) and schema.is_valid_value(value):
                values.append(value)
        # The last two values are synthetic. They are kept as a fallback for when the observed values fail.
        return values if len(values) <= _MAX_VALUES else [*values[: _MAX_VALUES - 2], *values[-2:]]

    def _iter_candidates(self, schema: ResolvedSchema, depth: int) -> Iterator[Any]:
        default = [schema.merged["default"]] if schema.merged.get("default") is not None else []
        if schema.choices and schema.type != "object":
            yield from [*default, *schema.choices]
        elif schema.type == "object":
            yield from self._iter_objects(schema, depth)
            yield from self._iter_container_examples(schema) if depth else ()
        elif schema.type == "array":
            yield from self._iter_container_examples(schema)
            yield from self._iter_arrays(schema, depth)
        elif schema.type == "boolean":
            yield from [*default, False, True]
        elif schema.is_duration:
            yield _choose_number(schema, 1)
        else:
            yield from (coerce_to_schema_type(value, schema) for value in self._iter_scalars(schema, default))

    def _iter_scalars(self, schema: ResolvedSchema, default: list[Any]) -> Iterator[Any]:
        paths = self._suggest_paths(schema, self._tool) if is_path_argument(schema, self.tool_name) else []
        if paths and self.policy.writes:
            yield from paths
            return
        examples = [
            example
            for example in extract_scalar_examples(schema, get_description(self._tool))
            if self.policy.accepts_example(schema, example)
        ]
        likely, possible = self._suggest_observed_values(schema, examples)
        if find_format_family(schema.name, "", {}) and not (schema.is_id or schema.is_name):
            likely = [value for value in likely if re.search(r"\d", str(value))]
        yield from [*likely[: 4 if paths or examples else 7], *paths[:4], *default, *examples[:2]]
        if schema.type in ("integer", "number"):
            yield from [*possible[:3], _choose_number(schema, 1), _choose_number(schema, 2)]
        else:
            if not (schema.is_free_text or schema.is_id):
                yield from self.filter_reusable(schema, extract_described_choices(schema.description)[:2])
            yield from [*self._iter_known_formats(schema), *possible[:3], *self._iter_synthetic_strings(schema)]

    def _suggest_observed_values(self, schema: ResolvedSchema, examples: list[Any]) -> tuple[list[Any], list[Any]]:
        """A tool that may change data receives real ids, but no real path, name or recipient."""
        is_readable = not self.policy.may_change_data and self.policy.accepts_real_values(schema)
        if schema.is_id or (schema.type == "string" and is_readable):
            return self._observed_values.suggest_values(schema, self.tool_name, examples)
        return [], []

    def _iter_container_examples(self, schema: ResolvedSchema) -> Iterator[Any]:
        if not (schema.is_id or schema.item_schema.is_address):
            examples = extract_container_examples(schema, get_description(self._tool))
            yield from [example for example in examples if self.policy.accepts_example(schema, example)][:2]

    def _iter_known_formats(self, schema: ResolvedSchema) -> Iterator[str]:
        if is_json_path(schema):
            yield "$"
        yield from filter(self.policy.accepts_sample, iter_named_formats(schema))
        if is_sql_argument(schema, get_description(self._tool)):
            yield "SELECT 1"
        if "path" in split_identifier(schema.name) and not self.policy.writes:
            yield "."

    def _iter_sql_statements(self, text: str) -> Iterator[str]:
        """A query of an observed table, and the writes to the probes' own table whose keyword is in `text`."""
        tables, _ = self._observed_values.suggest_values(ResolvedSchema("table_name", {}, {}), self.tool_name, [])
        yield from [f"SELECT * FROM {table} LIMIT 1" for table in tables if str(table).isidentifier()][:2]
        if self.policy.may_change_data:
            yield from (statement for keyword, statement in SQL_WRITE_BY_KEYWORD.items() if keyword in text.lower())

    def _iter_synthetic_strings(self, schema: ResolvedSchema) -> Iterator[str]:
        if isinstance(pattern := schema.merged.get("pattern"), str) and (text := generate_matching_string(pattern)):
            yield text
        min_length, max_length = (
            min(int(schema.get_numeric_keyword(key) or 0), 10_000) for key in ("minLength", "maxLength")
        )
        yield from (word.ljust(min_length, "x")[: max_length or None] for word in SYNTHETIC_WORDS)

    def _iter_objects(self, schema: ResolvedSchema, depth: int) -> Iterator[Json]:
        field_names = [
            name
            for name, field in schema.fields.items()
            if name in schema.required or field.is_duration or (self.policy.writes and self._has_path_values(field))
        ]
        options = {name: self._generate_at_depth(schema.fields[name], depth + 1) for name in field_names}
        if all(options.values()):
            for index in range(max(map(len, options.values()), default=1)):
                yield {name: values[index if index < len(values) else 0] for name, values in options.items()}
        if depth and not schema.fields:
            yield dict([SYNTHETIC_WORDS])
        if depth and not field_names:
            # A nested object whose fields are all optional usually needs one of them, such as `path` or `url`.
            for name, field in islice(schema.fields.items(), _MAX_OPTIONAL_FIELDS):
                yield from ({name: value} for value in self._generate_at_depth(field, depth + 1)[:3])

    def _has_path_values(self, schema: ResolvedSchema) -> bool:
        return is_path_argument(schema, self.tool_name) and bool(self._suggest_paths(schema, self._tool))

    def _iter_arrays(self, schema: ResolvedSchema, depth: int) -> Iterator[list[Any]]:
        if isinstance(item_schemas := schema.merged.get("prefixItems") or schema.merged.get("items"), list):
            options = [
                self._generate_at_depth(ResolvedSchema(schema.name, item_schema, schema.root), depth + 1)
                for item_schema in item_schemas
            ]
            yield [values[0] for values in options if values]
            return
        items, length = (
            self._generate_at_depth(schema.item_schema, depth + 1),
            min(max(int(schema.get_numeric_keyword("minItems") or 1), 1), 20),
        )
        for offset in range(len(items)):
            yield [items[(offset + index) % len(items)] for index in range(length)]
        if not items:
            yield []


def _choose_number(schema: ResolvedSchema, preferred: float) -> float:
    step = schema.get_numeric_keyword("multipleOf") or 1
    minimum, maximum = schema.get_numeric_keyword("minimum"), schema.get_numeric_keyword("maximum")
    exclusive_minimum, exclusive_maximum = (
        schema.get_numeric_keyword("exclusiveMinimum"),
        schema.get_numeric_keyword("exclusiveMaximum"),
    )
    # The plural, as in `term_years`, is a duration.
    if "year" in split_identifier(schema.name) and "years" not in schema.name.lower():
        preferred = datetime.now(UTC).year
    value = max(
        preferred * step,
        -math.inf if minimum is None else minimum,
        -math.inf if exclusive_minimum is None else exclusive_minimum + step,
    )
    if exclusive_maximum is not None and value >= exclusive_maximum:
        value = (
            exclusive_maximum
            + next(bound for bound in (exclusive_minimum, minimum, exclusive_maximum - 2) if bound is not None)
        ) / 2
    return min(value, math.inf if maximum is None else maximum)


def coerce_to_schema_type(value: Any, schema: ResolvedSchema) -> Any:
    """A result may return an id as a number that `schema` takes as a string, or the reverse."""
    if schema.type == "string":
        return str(value)
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,15}", value):
        return int(value)
    if isinstance(value, str) and schema.type == "number" and re.fullmatch(r"-?\d{1,15}\.\d{1,15}", value):
        return float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
