"""Parses YAML or JSON to a tree of nodes with line numbers. Scalars remain strings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import decode_lenient_json
from hubbub.suite_files.problems import FieldPath, ProblemCollector

MAX_SUITE_BYTES = 2 * 2**20
MAX_SUITE_DEPTH = 64
_MAX_VALUES = 500_000
_JSON_ONLY_SYNTAX_PATTERN = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[\x7f-\x9f\u2028\u2029]", re.IGNORECASE
)
_NO_BREAK_SPACE_MESSAGE = "this line has a no-break space where YAML needs a plain one; retype it"
_SYNTAX_HINTS = (
    (r"^\s*\t", "indent with spaces, not tabs"),
    (r"""[\[{,] *[^"'\s][^"']*\$\{|[\[{,] *\$\{""", 'inside [] or {}, put quotes around a variable: "${NAME}"'),
    (r'"[^"]*\\[^"\\/nt]', "a backslash is an escape inside double quotes; use single quotes"),
    (r"""^\s*(- )?[\w-]+: [^"'\[{].*:( |$)""", "put quotes around text that contains a colon"),
    (r"^\s*(- |[\w-]+: )[*@`%&!]", "put quotes around text that starts with * @ ` % & or !"),
)


@dataclass(slots=True)
class YamlNode:
    value: str | list[YamlNode] | dict[str, YamlNode]
    line: int
    plain: bool = False
    """Whether it is an unquoted, untagged scalar, whose type is not yet decided."""
    value_count: int = 1
    size: int = 0
    depth: int = 0


def parse_nodes(text: str, problems: ProblemCollector) -> YamlNode:
    """Raises InvalidInputError for a fatal error. Recoverable errors are added to `problems`."""
    if len(text) > MAX_SUITE_BYTES:
        raise InvalidInputError(f"{problems.source}: larger than the limit of {MAX_SUITE_BYTES // 2**20} MB")
    if is_json(text):
        text = _JSON_ONLY_SYNTAX_PATTERN.sub(_escape_for_yaml, text)
    try:
        return _NodeParser(text, problems).parse_document()
    except yaml.MarkedYAMLError as error:
        raise InvalidInputError(_format_syntax_error(error, text, problems.source)) from None
    except yaml.YAMLError, UnicodeError:
        control = re.search(r"[^\t\n\x20-\x7e\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]|\Z", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        raise InvalidInputError(f"{problems.source}:{line}: remove the control character from this line") from None


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"', text))


def _escape_for_yaml(match: re.Match[str]) -> str:
    """Rewrites a surrogate pair or an unescaped control character, which JSON allows and YAML does not."""
    char = decode_lenient_json(f'"{match[0]}"')
    return match[0] if char == "\\" else f"\\U{ord(char):08x}"


class _NodeParser:
    """Builds nodes from parser events, because PyYAML's composer has no limits and hides duplicate keys."""

    def __init__(self, text: str, problems: ProblemCollector) -> None:
        self.text = text
        self.problems = problems
        self.events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self.anchors: dict[str, YamlNode] = {}

    def parse_document(self) -> YamlNode:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        documents = (self.parse_node(next(self.events), ()) for _ in starts)
        non_empty_documents = (node for node in documents if node.value != "")
        root = next(non_empty_documents, None)
        if root is None:
            raise InvalidInputError(f"{self.problems.source}: empty; a suite needs at least `project` and `server`")
        if second := next(non_empty_documents, None):
            raise self.create_error(second.line, "a suite is one YAML document; remove the --- above this line")
        return root

    def parse_node(self, event: Any, field_path: FieldPath) -> YamlNode:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.create_error(
                    line, "no &anchor above has this name; put quotes around text that starts with *"
                )
            node = self.anchors[event.anchor]
        elif len(field_path) > MAX_SUITE_DEPTH:
            raise self.create_error(line, f"nested deeper than the limit of {MAX_SUITE_DEPTH} levels")
        else:
            node = self.parse_literal_node(event, field_path, line)
        if len(field_path) + node.depth > MAX_SUITE_DEPTH:
            raise self.create_error(line, f"nested deeper than the limit of {MAX_SUITE_DEPTH} levels")
        return node

    def parse_literal_node(self, event: Any, field_path: FieldPath, line: int) -> YamlNode:
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.problems.add_problem(
                field_path, "YAML tags are not supported; put quotes around text that starts with !", line
            )
        if isinstance(event, yaml.ScalarEvent):
            node = YamlNode(event.value, line, plain=not event.style and not event.tag, size=len(event.value))
            end = event.end_mark.index if event.end_mark else 0
            if node.plain and re.match(r" #\d", self.text[end : end + 3]):
                self.problems.add_problem(
                    field_path, "YAML treats # and what follows as a comment; put quotes around the text", line
                )
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self.parse_sequence(field_path, line)
        else:
            node = self.parse_mapping(field_path, line, bool(event.flow_style))
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def parse_sequence(self, field_path: FieldPath, line: int) -> YamlNode:
        items: list[YamlNode] = []
        node = YamlNode(items, line)
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.parse_child(node, event, (*field_path, len(items))))
        return node

    def parse_mapping(self, field_path: FieldPath, line: int, is_flow_style: bool) -> YamlNode:
        fields: dict[str, YamlNode] = {}
        merged: list[YamlNode] = []
        node = YamlNode(fields, line)
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.parse_child(node, event, (*field_path, "?"))
            if not isinstance(key.value, str):
                raise self.create_error(
                    key.line, "a key must be a string; put quotes around text that starts with { or ["
                )
            child_path = (*field_path, key.value)
            value = self.parse_child(node, next(self.events), child_path)
            if key.plain and key.value[:1].isspace():
                raise self.create_error(key.line, _NO_BREAK_SPACE_MESSAGE)
            if key.plain and key.value == "<<":
                merged.append(value)
            elif key.value in fields:
                self.problems.add_problem(child_path, f"given twice, first on line {fields[key.value].line}", key.line)
            elif is_flow_style and value.plain and not value.value:
                message = "has no value; inside {}, put a space after a colon and quotes around text with a comma"
                self.problems.add_problem(child_path, message, key.line)
            else:
                fields[key.value] = YamlNode(value.value, key.line, value.plain)
        for source in merged:
            self.apply_merge_key(fields, source, field_path)
        return node

    def apply_merge_key(self, fields: dict[str, YamlNode], merged: YamlNode, field_path: FieldPath) -> None:
        for source in merged.value if isinstance(merged.value, list) else [merged]:
            if isinstance(source.value, dict):
                fields.update({key: value for key, value in source.value.items() if key not in fields})
            else:
                self.problems.add_problem((*field_path, "<<"), "only mappings can be merged", merged.line)

    def parse_child(self, parent: YamlNode, event: Any, field_path: FieldPath) -> YamlNode:
        node = self.parse_node(event, field_path)
        parent.value_count += node.value_count
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        if parent.value_count > _MAX_VALUES or parent.size > 4 * MAX_SUITE_BYTES:
            limit = f"{_MAX_VALUES:,} values or {4 * MAX_SUITE_BYTES // 2**20} MB"
            raise self.create_error(event.start_mark.line + 1, f"the suite exceeds {limit} with its aliases expanded")
        return node

    def create_error(self, line: int, message: str) -> InvalidInputError:
        return InvalidInputError(f"{self.problems.source}:{line}: {message}")


def _format_syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> str:
    lines = text.split("\n")
    for line_index, line in enumerate(lines, 1):
        if re.match(r" *(-|[\w-]+:)?[\u00a0\u2000-\u200b\u3000]", line):
            return f"{source}:{line_index}: {_NO_BREAK_SPACE_MESSAGE}"
    line_index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    hint = next((hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, lines[line_index][:500])), None)
    if is_json(text) and re.search(r"^ *//", text, re.MULTILINE):
        hint = "JSON has no // comments; use YAML, with #"
    if hint is None and error.context_mark and error.context_mark.line != line_index:
        hint = f"check the indentation, quotes and brackets from line {error.context_mark.line + 1} on"
    return f"{source}:{line_index + 1}: not valid YAML ({error.problem}){'; ' + hint if hint else ''}"
