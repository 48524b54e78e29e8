"""Generates valid and invalid variants of a successful call, like those that models and users send."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from hubbub import Json
from hubbub.core.identifiers import compute_fingerprint
from hubbub.schemas.probes import ProbeCase, ProbeTag
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_generator import ValueGenerator

NON_ASCII_TEXT = "Zoë O'Brien à São Paulo 東京 🙂"
ASCII_CONTROL_TEXT = "Zoe OBrien a Sao Paulo Tokyo"
INVALID_CASES = (
    ProbeCase.UNKNOWN_ID,
    ProbeCase.MISSING,
    ProbeCase.WRONG_TYPE,
    ProbeCase.OUTSIDE_ENUM,
    ProbeCase.BLANK,
    ProbeCase.OUT_OF_RANGE,
    ProbeCase.EXTRA,
)
_WRONG_TYPE_VALUES: dict[str, Any] = {
    "string": {"value": 1},
    "integer": "many",
    "number": "many",
    "boolean": [2],
    "object": 7,
}
_MAX_PROBED_BOUND = 1000
_MAX_ENUM_CHOICES = 8
_MAX_VARIED_FIELDS = 30


class Probe(NamedTuple):
    case: ProbeCase
    arguments: Json
    argument: str | None = None
    control: Probe | None = None
    """The probe to send if this one fails."""

    @property
    def tag(self) -> ProbeTag:
        return {"case": self.case, "argument": self.argument} if self.argument else {"case": self.case}


def generate_initial_probes(schema: ResolvedSchema, generator: ValueGenerator) -> Iterator[Probe]:
    """Valid probes to try until one succeeds: first with only the required arguments, then with optional ones."""
    baseline_arguments = generator.generate_values(schema)
    yield from (Probe(ProbeCase.BASELINE, arguments) for arguments in baseline_arguments)
    if baseline_arguments:
        optional_values = _generate_optional_values(schema, generator, baseline_arguments[0])
        yield from (
            Probe(ProbeCase.OPTIONAL, baseline_arguments[0] | {name: value}, name)
            for name, value in list(optional_values.items())[:5]
        )
        if len(optional_values) > 1:
            yield Probe(ProbeCase.ALL_OPTIONAL, baseline_arguments[0] | optional_values)


def generate_valid_probes(schema: ResolvedSchema, generator: ValueGenerator, base_arguments: Json) -> Iterator[Probe]:
    """Variants of `base_arguments` that `schema` allows."""
    optional_values = _generate_optional_values(schema, generator, base_arguments)
    probes = [
        _generate_valid_field_probes(schema.name, name, field, base_arguments, optional_values)
        for name, field in _select_fields(schema)
    ]
    alternative_probes = [
        Probe(ProbeCase.BASELINE, other)
        for other in generator.generate_values(schema)
        if not other.items() <= base_arguments.items()
    ]
    all_optional_probes = (
        [Probe(ProbeCase.ALL_OPTIONAL, base_arguments | optional_values)] if len(optional_values) > 1 else []
    )
    return (
        probe
        for probe in interleave_probes([iter(alternative_probes), *probes, iter(all_optional_probes)])
        if schema.is_valid_value(probe.arguments)
    )


def generate_invalid_probes(schema: ResolvedSchema, base_arguments: Json) -> Iterator[Probe]:
    """Variants of `base_arguments` with one mistake each, and without an optional confirmation of their effect."""
    base_arguments = omit_confirmation(schema, base_arguments)
    probes = [
        _generate_invalid_field_probes(name, field, schema, base_arguments)
        for name, field in _select_fields(schema)
        if not field.is_duration
    ]
    for probe in interleave_probes(
        [*probes, iter([Probe(ProbeCase.EXTRA, base_arguments | {"wait_for_previous": False})])]
    ):
        # These three cases are useful even if the schema allows them. The others must violate it.
        if probe.case in (ProbeCase.BLANK, ProbeCase.UNKNOWN_ID, ProbeCase.EXTRA) or not schema.is_valid_value(
            probe.arguments
        ):
            yield probe


def omit_confirmation(schema: ResolvedSchema, arguments: Json) -> Json:
    """`arguments` without an optional flag such as `confirm`, which was set for one record only."""
    flags = {name for name, field in schema.fields.items() if field.is_confirmation_flag} - set(schema.required)
    return {name: value for name, value in arguments.items() if name not in flags}


def _select_fields(schema: ResolvedSchema) -> list[tuple[str, ResolvedSchema]]:
    return sorted(schema.fields.items(), key=lambda pair: pair[0] not in schema.required)[:_MAX_VARIED_FIELDS]


def interleave_probes(sources: list[Iterator[Probe]]) -> Iterator[Probe]:
    """Round-robin over `sources`, so that a limit on the probe count omits no argument."""
    return (probe for batch in zip_longest(*sources) for probe in batch if probe)


def _generate_optional_values(schema: ResolvedSchema, generator: ValueGenerator, arguments: Json) -> Json:
    return {
        name: values[0]
        for name, field in _select_fields(schema)
        if name not in arguments and (values := generator.generate_values(field))
    }


def _generate_valid_field_probes(
    tool_name: str, name: str, field: ResolvedSchema, base_arguments: Json, optional_values: Json
) -> Iterator[Probe]:
    if field.is_address or field.is_duration:
        return
    if name in base_arguments:
        yield Probe(ProbeCase.OMITTED, _omit_argument(base_arguments, name), name)
    # Each tool has its own suffix, so that the text is not the key of a record that another tool's probe created.
    value, suffix = base_arguments.get(name, optional_values.get(name)), compute_fingerprint(tool_name, name)[:4]
    if non_ascii_value := _replace_strings(value, field, f"{NON_ASCII_TEXT} {suffix}", "é🙂"):
        arguments = base_arguments | {name: non_ascii_value}
        if field.is_free_text:
            ascii_value = _replace_strings(value, field, f"{ASCII_CONTROL_TEXT} {suffix}", suffix[:2])
            control = Probe(ProbeCase.ASCII_CONTROL, base_arguments | {name: ascii_value}, name)
            yield Probe(ProbeCase.NON_ASCII_TEXT, arguments, name, control)
        else:
            yield Probe(ProbeCase.NON_ASCII_VALUE, arguments, name)
    if name in optional_values and not field.choices:
        case = ProbeCase.DEFAULT if optional_values[name] == field.merged.get("default") else ProbeCase.OPTIONAL
        yield Probe(case, base_arguments | {name: optional_values[name]}, name)
    for choice in field.choices[:_MAX_ENUM_CHOICES]:
        yield Probe(ProbeCase.ENUM, base_arguments | {name: choice}, name)
    for bound in (field.get_numeric_keyword("maximum"), field.get_numeric_keyword("minimum")):
        if bound is not None and abs(bound) <= _MAX_PROBED_BOUND:
            yield Probe(ProbeCase.BOUND, base_arguments | {name: bound}, name)
    if field.type == "boolean":
        yield Probe(
            ProbeCase.OPTIONAL, base_arguments | {name: not base_arguments.get(name, optional_values.get(name))}, name
        )
    if field.is_nullable and name not in base_arguments:
        yield Probe(ProbeCase.NULL, base_arguments | {name: None}, name)


def _generate_invalid_field_probes(
    name: str, field: ResolvedSchema, schema: ResolvedSchema, base_arguments: Json
) -> Iterator[Probe]:
    if (
        name in base_arguments
        and not field.choices
        and (unknown := _make_unknown_id(base_arguments[name], field)) != base_arguments[name]
    ):
        yield Probe(ProbeCase.UNKNOWN_ID, base_arguments | {name: unknown}, name)
    if name in schema.required:
        yield Probe(ProbeCase.MISSING, _omit_argument(base_arguments, name), name)
    yield Probe(ProbeCase.WRONG_TYPE, base_arguments | {name: _WRONG_TYPE_VALUES.get(field.type, 7)}, name)
    if field.choices:
        yield Probe(ProbeCase.OUTSIDE_ENUM, base_arguments | {name: "hubbub"}, name)
    elif field.type in ("string", "array"):
        yield Probe(ProbeCase.BLANK, base_arguments | {name: "" if field.type == "string" else []}, name)
    if (minimum := field.get_numeric_keyword("minimum")) is not None and abs(minimum) <= _MAX_PROBED_BOUND:
        yield Probe(ProbeCase.OUT_OF_RANGE, base_arguments | {name: min(minimum - 1, -1)}, name)
    if (maximum := field.get_numeric_keyword("maximum")) is not None and abs(maximum) <= _MAX_PROBED_BOUND:
        yield Probe(ProbeCase.OUT_OF_RANGE, base_arguments | {name: maximum + 1}, name)


def _omit_argument(arguments: Json, name: str) -> Json:
    return {key: value for key, value in arguments.items() if key != name}


def _replace_strings(value: Any, field: ResolvedSchema, text: str, short_text: str) -> Any:
    """`value` with `text` for its strings, or `short_text` where `maxLength` requires it. Falsy if it has none."""
    if isinstance(value, list) and value:
        return (item := _replace_strings(value[0], field.item_schema, text, short_text)) and [item]
    if isinstance(value, dict):
        changed = {
            key: new
            for key, old in value.items()
            if key in field.fields and (new := _replace_strings(old, field.fields[key], text, short_text))
        }
        return changed and value | changed
    if not isinstance(value, str) or field.choices:
        return None
    return text if len(text) <= (field.get_numeric_keyword("maxLength") or len(text)) else short_text


def _make_unknown_id(value: Any, field: ResolvedSchema) -> Any:
    """An id in the format of `value` that is unlikely to exist, or `value` itself if it is not an id."""
    if isinstance(value, dict):
        return {
            key: _make_unknown_id(part, field.fields[key]) if key in field.fields else part
            for key, part in value.items()
        }
    if isinstance(value, list):
        return [_make_unknown_id(item, field.item_schema) for item in value]
    if type(value) is int and field.is_id:
        candidates: list[Any] = [987_654, field.get_numeric_keyword("maximum")]
    elif field.is_address:
        return value
    elif isinstance(value, str) and not field.choices and (field.is_id or "format" not in field.merged):
        all_nines = re.sub(r"\d", "9", value)
        candidates = [
            all_nines + "987" if len(value) < 4 else all_nines,
            all_nines,
            value + "zq",
            re.sub(r"[a-z]", "z", value),
        ]
    else:
        return value
    return next(
        (option for option in candidates if option not in (None, value) and field.is_valid_value(option)), value
    )
