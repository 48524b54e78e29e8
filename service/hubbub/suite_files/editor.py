"""Appends to a suite's lists by inserting text, which preserves comments and formatting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import format_json
from hubbub.suite_files.loader import dump_block_yaml, dump_flow_yaml
from hubbub.suite_files.yaml_nodes import is_json


@dataclass
class _SourceNode:
    """A YAML node with its position in the source text."""

    event: Any
    end: int
    """The index after its last character, excluding trailing comments."""
    children: list[_SourceNode] = field(default_factory=list)

    @property
    def is_flow_style(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))


def append_list_item(text: str, key: str, item: Json, *, is_multiline: bool = False) -> str:
    """Returns `text` with `item` appended to the top-level list `key`, which is created if it is missing.

    With `is_multiline`, an item of a block-style list is written in block style.
    """
    root, editor = _parse_root_node(text), _TextEditor(text)
    line = format_json(item) if is_json(text) else dump_flow_yaml(item)
    block_lines = dump_block_yaml([item]).removesuffix("\n").split("\n") if is_multiline else [f"- {line}"]

    def indent_item(prefix: str) -> list[str]:
        return [block_line and prefix + block_line for block_line in block_lines]

    pairs = zip(root.children[::2], root.children[1::2], strict=True)
    list_node = next((value for name, value in pairs if getattr(name.event, "value", None) == key), None)
    indentation = editor.get_indentation(root.children[0].end)
    if list_node is None and root.is_flow_style:
        return editor.insert_flow_entry(root, f'"{key}": [{line}]', reference_node=root.children[-2])
    if list_node is None:
        return editor.insert_lines(root.end, f"{indentation}{key}:", *indent_item(f"{indentation}  "))
    if list_node.is_flow_style:
        return editor.insert_flow_entry(
            list_node, line, reference_node=list_node.children[-1] if list_node.children else list_node
        )
    if list_node.children:
        return editor.insert_lines(list_node.end, *indent_item(editor.get_indentation(list_node.event.end_mark.index)))
    if list_node.event.start_mark.index == list_node.end:
        return editor.insert_lines(list_node.end, *indent_item(f"{indentation}  "))
    if isinstance(list_node.event, yaml.AliasEvent):
        raise InvalidInputError(f"`{key}` is not written as a list")
    return f"{text[: list_node.end - len(list_node.event.value)]}[{line}]{text[list_node.end :]}"


class _TextEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"

    def get_indentation(self, index: int) -> str:
        """Returns the indentation of the line that contains `index`."""
        line = self._text[self._find_line_start(index) : index]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def insert_lines(self, index: int, *lines: str) -> str:
        """Inserts `lines` after the line that contains `index`, and so after its trailing comment."""
        new_text = self._newline.join(lines)
        if index == self._find_line_start(index):
            return self._insert_text(index, new_text + self._newline)
        line_remainder = re.split(r"[\r\n]", self._text[index:], maxsplit=1)[0]
        return self._insert_text(index + len(line_remainder), self._newline + new_text)

    def insert_flow_entry(self, collection: _SourceNode, entry: str, *, reference_node: _SourceNode) -> str:
        """Appends `entry` to a flow-style `collection`, on a new line if `reference_node` starts a line."""
        if not collection.children:
            return self._insert_text(collection.end - 1, entry)
        start = reference_node.event.start_mark.index
        starts_line = not self._text[self._find_line_start(start) : start].strip()
        return self._insert_text(
            collection.children[-1].end,
            f",{self._newline + self.get_indentation(start) if starts_line else ' '}{entry}",
        )

    def _find_line_start(self, index: int) -> int:
        return max(self._text.rfind("\n", 0, index), self._text.rfind("\r", 0, index)) + 1

    def _insert_text(self, index: int, new_text: str) -> str:
        return self._text[:index] + new_text + self._text[index:]


def _parse_root_node(text: str) -> _SourceNode:
    # YAML rejects some escapes and characters of JSON strings. Placeholders of equal length preserve all indexes.
    yaml_text = (
        re.sub(r"\\.|[\x7f-\x9f\u2028\u2029]", lambda match: "x" * len(match[0]), text) if is_json(text) else text
    )
    events = yaml.parse(yaml_text, yaml.CSafeLoader)
    for event in events:
        if isinstance(event, yaml.MappingStartEvent):
            return _parse_source_node(event, events)
    raise InvalidInputError("a suite must be a mapping")


def _parse_source_node(event: Any, events: Iterator[Any]) -> _SourceNode:
    node = _SourceNode(event, event.end_mark.index)
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance(child_event := next(events), yaml.CollectionEndEvent):
            node.children.append(_parse_source_node(child_event, events))
        node.end = child_event.end_mark.index if node.is_flow_style and child_event.end_mark else node.children[-1].end
    return node
