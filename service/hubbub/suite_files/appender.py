"""Appends items to the lists of a suite file, preserving all existing bytes."""

import codecs
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.files import normalize_source_text, read_text_file
from hubbub.core.json_codec import detect_encoding, format_json
from hubbub.suite_files.editor import append_list_item
from hubbub.suite_files.loader import dump_flow_yaml, parse_raw_suite
from hubbub.suite_files.yaml_nodes import MAX_SUITE_BYTES, is_json

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)

SuiteEntries = Mapping[str, list[Json]]
"""Items by the top-level key of their list."""


def load_raw_suite(path: Path) -> Json:
    """Parse the suite without expanding variables, so that they need not be set."""
    return parse_raw_suite(read_text_file(path, MAX_SUITE_BYTES), str(path))


def format_entries_yaml(entries: SuiteEntries) -> str:
    """Format `entries` as YAML to paste into a suite file."""
    return "".join(
        f"{key}:\n" + "".join(f"  - {dump_flow_yaml(item)}\n" for item in items) for key, items in entries.items()
    )


def append_entries(path: Path, entries: SuiteEntries, *, is_multiline: bool = False) -> None:
    """Append `entries`, whose `${` must be escaped. With `is_multiline`, block-style lists get block-style items."""
    values, data = load_raw_suite(path), path.read_bytes()
    byte_order_mark, encoding = next(
        (pair for pair in _BYTE_ORDER_MARKS if data.startswith(pair[0])), (b"", detect_encoding(data))
    )
    text = _insert_entries(data.removeprefix(byte_order_mark).decode(encoding), values, entries, is_multiline)
    if text is None:
        raise InvalidInputError(
            f"{path} cannot be edited safely because of its layout; add this manually:\n{format_entries_yaml(entries)}"
        )
    _write_atomically(path, byte_order_mark + text.encode(encoding))


def escape_variables(value: Any) -> Any:
    """Escape `${`, so that text from a server, a model or a user is never expanded as an environment variable."""
    if isinstance(value, dict):
        return {key: escape_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_variables(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value


def _insert_entries(text: str, values: Json, entries: SuiteEntries, is_multiline: bool) -> str | None:
    """Return the edited text, or None if it parses to more changes than `entries`, as a YAML anchor can cause."""
    try:
        for key, items in entries.items():
            for item in items:
                text = append_list_item(text, key, item, is_multiline=is_multiline)
        parsed = parse_raw_suite(normalize_source_text(text), "suite")
        # A raw YAML suite has numbers as strings, so `entries` are compared after the same parsing.
        added = parse_raw_suite(format_json(entries) if is_json(text) else format_entries_yaml(entries), "suite")
    except InvalidInputError, yaml.YAMLError:
        return None
    expected = values | {key: [*(values.get(key) or ()), *items] for key, items in added.items()}
    return text if parsed == expected else None


def _write_atomically(path: Path, data: bytes) -> None:
    resolved_path = path.resolve()
    temporary_path = resolved_path.with_name(f".{resolved_path.name}.tmp")
    try:
        temporary_path.touch(mode=0o600)
        temporary_path.write_bytes(data)
        shutil.copymode(resolved_path, temporary_path)
        temporary_path.replace(resolved_path)
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from error
