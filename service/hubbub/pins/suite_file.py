"""Appends a pin to a suite file."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.schemas.pins import Pin
from hubbub.schemas.suite.checks import FixedCall, PromptCheck
from hubbub.suite_files.appender import append_entries, escape_variables, format_entries_yaml, load_raw_suite


def format_pin_yaml(pin: Pin) -> str:
    """Format `pin` as YAML to paste into a suite file."""
    return format_entries_yaml(_escape_pin(pin).to_suite_entries())


def append_pin(path: Path, pin: Pin) -> Pin:
    """Append the pin's checks to the file at `path`, and return those that were new."""
    new_checks = _escape_pin(pin).exclude_existing(_parse_existing_checks(load_raw_suite(path), path))
    if entries := new_checks.to_suite_entries():
        append_entries(path, entries)
    return Pin(calls=pin.calls if new_checks.calls else [], prompts=pin.prompts if new_checks.prompts else [])


def _parse_existing_checks(values: Json, path: Path) -> Pin:
    existing = Pin()
    for key, model_class in (("calls", FixedCall), ("prompts", PromptCheck)):
        if not isinstance(items := values.get(key, []), list):
            raise InvalidInputError(f"{path}: `{key}` must be a list")
        for item in items:
            # A variable may be used in place of a number. Such a check cannot equal a pinned one.
            with suppress(ValidationError):
                getattr(existing, key).append(model_class.model_validate(item))
    return existing


def _escape_pin(pin: Pin) -> Pin:
    return Pin.model_validate(escape_variables(pin.model_dump()))
