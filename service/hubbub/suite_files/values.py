"""Converts YAML nodes to plain data. The field's type decides a scalar's, so `no`, 007 and 1.10 can stay strings."""

import math
import re
from collections.abc import Mapping
from typing import Any

from hubbub.core.json_codec import decode_lenient_json
from hubbub.core.masking.secret_detection import find_secrets
from hubbub.core.model_introspection import get_child_type, get_field_types, get_union_members
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, PLACEHOLDER_PATTERN, PORT
from hubbub.suite_files.problems import FieldPath, ProblemCollector
from hubbub.suite_files.yaml_nodes import YamlNode

NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?\Z")
_NULL_LITERALS = frozenset({"", "~", "null", "Null", "NULL"})
_VARIABLE_PATTERN = re.compile(r"\$\$\{|\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\}")
_CREDENTIAL_FIELDS = frozenset({"env", "headers", "command", "start", "url"})


class NodeConverter:
    """With `environ`, expands variables and collects in `secrets` those of their values that may be credentials."""

    def __init__(self, problems: ProblemCollector, environ: Mapping[str, str] | None, *, is_json: bool) -> None:
        self.problems = problems
        self.environ = environ
        self.is_json = is_json
        self.secrets: list[str] = []

    def convert_node(self, node: YamlNode, expected: Any, field_path: FieldPath = ()) -> Any:
        self.problems.line_numbers[field_path] = node.line
        if isinstance(node.value, list):
            return [
                self.convert_node(item, get_child_type(expected, 0), (*field_path, index))
                for index, item in enumerate(node.value)
            ]
        if isinstance(node.value, dict):
            field_types = get_field_types(expected)
            fields = {
                key: self.convert_node(item, get_child_type(expected, key), (*field_path, key))
                for key, item in node.value.items()
            }
            return {key: value for key, value in fields.items() if value is not None or key not in field_types}
        if node.plain and node.value in _NULL_LITERALS and not (node.value == "~" and expected is str):
            return None
        text = self._expand_variables(node.value, field_path)
        for placeholder in set(PLACEHOLDER_PATTERN.findall(text)) - {PORT, CONVERSATION_ID}:
            self.problems.add_problem(field_path, f"{placeholder} is unknown; use {PORT} or {CONVERSATION_ID}")
        if re.fullmatch(r"[“‘].*[”’]", text) and node.plain and _CREDENTIAL_FIELDS & set(field_path):
            self.problems.add_problem(field_path, 'curly quotes are read as part of the value; use straight ones (")')
        if "\0" in text and expected is not Any:
            self.problems.add_problem(field_path, "contains a NUL character")
        if int in get_union_members(expected) and re.fullmatch(r"\d+\.\d{3}", text):
            self.problems.add_problem(field_path, "must be an integer, with digits only")
        return self._parse_untyped_scalar(text, field_path) if node.plain and expected is Any else text

    def _parse_untyped_scalar(self, text: str, field_path: FieldPath) -> Any:
        """Types a plain scalar by JSON's rules, for a field that accepts any JSON value."""
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        if not NUMBER_PATTERN.match(text) or not math.isfinite(float(text)):
            return text
        if not self.is_json and re.fullmatch(r"-?\d+\.\d+0", text):
            self.problems.add_problem(field_path, f'write {float(text)} for a number, or "{text}" for a string')
        return decode_lenient_json(text)

    def _expand_variables(self, text: str, field_path: FieldPath) -> str:
        environ = self.environ
        if environ is None or "${" not in text:
            return text
        unset_names: list[str] = []

        def resolve_variable(match: re.Match[str]) -> str:
            if not (name := match["name"]):
                return "${"
            if match["default"] is not None and not environ.get(name):
                return match["default"]
            if name not in environ:
                unset_names.append(name)
                return match[0]
            self.secrets += find_secrets(name, environ[name], assume_secret=bool(_CREDENTIAL_FIELDS & set(field_path)))
            return environ[name]

        text = _VARIABLE_PATTERN.sub(resolve_variable, text)
        if unset_names:
            names = " and ".join(dict.fromkeys(unset_names))
            self.problems.add_problem(field_path, f"set {names} in the environment (or write $${{ for a literal ${{)")
        return text
