"""Parses a config file's text as JSON, JSON with comments, or TOML."""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import decode_lenient_json

MAX_CONFIG_BYTES = 16 * 2**20
# json5 takes several seconds per megabyte.
_MAX_JSONC_CHARS = 256 * 2**10
_ESCAPE_PATTERN = re.compile(r'\\(["\\/bfnrt\n]|u[0-9a-fA-F]{4})|\\.')


@dataclass
class ConfigDocument:
    data: Json = field(default_factory=dict)
    syntax: str = "json"
    duplicate_keys: list[str] = field(default_factory=list)
    """Keys that occur more than once in one object."""

    def record_duplicate_keys(self, pairs: Any) -> Json:
        self.duplicate_keys += [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        return dict(pairs)


def parse_document(text: str, source: str) -> ConfigDocument:
    if len(text) > MAX_CONFIG_BYTES:
        raise InvalidInputError(f"{source}: larger than the limit of {MAX_CONFIG_BYTES // 2**20} MB")
    if not text.strip():
        raise InvalidInputError(f"{source}: empty")
    try:
        document = _parse_toml(text, source) if _is_toml(text, source) else _parse_json(text, source)
    except RecursionError:
        raise InvalidInputError(f"{source}: nested too deeply to be a config file") from None
    if not isinstance(document.data, dict):
        raise InvalidInputError(f'{source}: a config file is an object, such as {{"mcpServers": {{...}}}}')
    return document


def _is_toml(text: str, source: str) -> bool:
    start = text.lstrip()
    return not start.startswith(("{", "/")) and (source.endswith(".toml") or bool(re.match(r"#|\[\w|[\w.]+ *=", start)))


def _parse_toml(text: str, source: str) -> ConfigDocument:
    try:
        return ConfigDocument(tomllib.loads(text), "toml")
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise _create_syntax_error(
            source, text, int(line[1]) if line else text.count("\n") + 1, f"TOML: {error}"
        ) from None


def _parse_json(text: str, source: str) -> ConfigDocument:
    if re.match(r'\s*"[^"\n]*"\s*:', text):
        # READMEs often show a fragment, without the outer braces.
        return ConfigDocument(_parse_json("{" + text + "\n}", source).data, "fragment")
    document = ConfigDocument()
    try:
        document.data = decode_lenient_json(text, object_pairs_hook=document.record_duplicate_keys)
    except ValueError as error:
        if len(text) > _MAX_JSONC_CHARS:
            limit = f"comments are read only in files of up to {_MAX_JSONC_CHARS // 2**10} KB"
            raise InvalidInputError(f"{source}: not valid JSON: {error}; {limit}") from None
        return _parse_jsonc(text, source)
    return document


def _parse_jsonc(text: str, source: str) -> ConfigDocument:
    import json5

    # JSON5 silently drops the backslash of "C:\My Data". \1 is an error in a string, and ignored in a comment.
    escaped_text = _ESCAPE_PATTERN.sub(lambda match: match[0] if match[1] else r"\1", text)
    document = ConfigDocument(syntax="jsonc")
    try:
        document.data = json5.loads(escaped_text, object_pairs_hook=document.record_duplicate_keys)
    except ValueError as error:
        location = re.match(r"<string>:(\d+) (.*)", str(error), re.DOTALL)
        line, detail = (int(location[1]), location[2].lower()) if location else (1, str(error))
        raise _create_syntax_error(source, text, line, "JSON: " + detail.replace('"1"', "character")) from None
    return document


def _create_syntax_error(source: str, text: str, line: int, detail: str) -> InvalidInputError:
    line_text = "".join(text.split("\n")[line - 1 : line])
    if re.search("[“”‘’]", line_text):
        detail += '; use straight quotes (")'
    elif "\u00a0" in line_text:
        detail += "; retype the no-break space on this line"
    elif any(not match[1] for match in _ESCAPE_PATTERN.finditer(line_text)):
        detail += "; write each backslash twice"
    elif detail.startswith('JSON: unexpected """'):
        detail += "; a comma may be missing before it"
    return InvalidInputError(f"{source}:{line}: not valid {detail}")
