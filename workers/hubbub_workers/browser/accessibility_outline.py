"""Converts Playwright's accessibility snapshot of an app to text for a model."""

import re

MAX_OUTLINE_CHARS = 4000
_CONTROL_ROLES = (
    *("button", "link", "textbox", "searchbox", "spinbutton", "checkbox", "radio", "switch", "slider", "combobox"),
    *("listbox", "option", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "treeitem"),
)
_LINE_PATTERN = re.compile(r"(?P<indent> *)- '?(?P<role>[\w/]+)")
_ATTRIBUTE_PATTERN = re.compile(r"(?: \[active\])?(?: \[ref=(?P<ref>\w+)\])(?P<pointer> \[cursor=pointer\])?")
_QUOTED_PATTERN = re.compile(r"^'((?:[^']|'')*)'")
_GENERIC_ROLE_PATTERN = re.compile(r"^(?:document|generic|text|paragraph)(?:: |:?$)")


class AccessibilityOutline:
    def __init__(self, snapshot: str = "") -> None:
        self.controls: dict[str, tuple[str, str]] = {}
        """Maps each control id in `text` to Playwright's element reference and the control's role and name."""
        lines, remaining_chars = [], MAX_OUTLINE_CHARS
        for line in filter(None, map(self._format_line, snapshot.splitlines())):
            lines.append(line[:remaining_chars])
            if (remaining_chars := remaining_chars - len(line) - 1) <= 0:
                lines.append("(and more)")
                break
        self.text = "\n".join(lines)

    def _format_line(self, line: str) -> str:
        if not (line_match := _LINE_PATTERN.match(line)) or line_match["role"] == "/url":
            return ""
        attributes = _ATTRIBUTE_PATTERN.search(line)
        label = _ATTRIBUTE_PATTERN.sub("", line[line_match.end("indent") + 2 :], count=1).removesuffix(":")
        label = _QUOTED_PATTERN.sub(lambda match: match[1].replace("''", "'"), label)
        if attributes and (line_match["role"] in _CONTROL_ROLES or attributes["pointer"]) and "[disabled]" not in label:
            control_id = str(len(self.controls) + 1)
            self.controls[control_id] = attributes["ref"], label[:100]
            label = f"[{control_id}] {label}"
        label = _GENERIC_ROLE_PATTERN.sub("", label)
        return label and " " * (len(line_match["indent"]) // 2) + label
