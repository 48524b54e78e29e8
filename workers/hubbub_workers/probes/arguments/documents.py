"""Infers the file format that a path argument expects, and finds or builds a file of that format."""

import re
import sqlite3
from contextlib import closing, suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from hubbub import Json
from hubbub.schemas.probes import SCRATCH_PREFIX
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.text import split_words
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.known_formats import (
    CREATE_TABLE_STATEMENT,
    SAMPLE_BY_DOCUMENT_FORMAT,
    SQL_WRITE_BY_KEYWORD,
)
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema

TEXT_SUFFIXES = (".md", ".txt", ".csv")
_BINARY_SUFFIXES = (".xlsx", ".docx", ".pptx", ".ods", ".odt", ".pdf", ".epub", ".parquet", ".png", ".jpg", ".wav")
DOCUMENT_SUFFIXES = (*_BINARY_SUFFIXES, ".md", ".csv")
"""The formats that a write probe receives a copy of. A script or a manifest is excluded, since a tool may run it."""
_SUFFIX_BY_FORMAT_NAME = {suffix[1:]: suffix for suffix in DOCUMENT_SUFFIXES if suffix != ".md"} | {
    "excel": ".xlsx",
    "workbook": ".xlsx",
    "spreadsheet": ".xlsx",
    "word document": ".docx",
    "powerpoint": ".pptx",
    "presentation": ".pptx",
    "image": ".png",
    "markdown": ".md",
}
_SUFFIX_BY_DATA_FORMAT = {name: f".{name}" for name in ("json", "yaml", "toml", "xml", "html", "svg", "zip")} | {
    "python": ".py",
    "archive": ".zip",
    **dict.fromkeys(("sqlite", "database", "db"), ".db"),
}
_FORMAT_NAME_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(_SUFFIX_BY_FORMAT_NAME)})s?(?![a-z])")
_SUFFIX_PATTERN = re.compile(r"(?<!\be)\.(?!com\b|org\b)[a-z][a-z0-9]{1,6}\b")
_SECRET_WORDS = build_word_set("secret token password credential key")
_MAX_SCANNED_ENTRIES = 200
_MAX_TEXT_BYTES = 20_000
_MAX_BINARY_BYTES = 200_000


def infer_suffix(schema: ResolvedSchema, tool: Json) -> str | None:
    """The first file extension or format name in the argument's `schema` or, if it has none, in `tool`."""
    keywords = [schema.merged.get(key) for key in ("examples", "pattern", "description")]
    argument_name, tool_name = (" ".join(split_identifier(name)) for name in (schema.name, tool["name"]))
    for text in (f"{keywords} {argument_name}", f"{tool_name} {get_description(tool)}"):
        if match := _SUFFIX_PATTERN.search(text):
            return match[0]
        if match := _FORMAT_NAME_PATTERN.search(text.lower()):
            return _SUFFIX_BY_FORMAT_NAME[match[1]]
    # A tool's description is not searched for these formats, because it often names the format of the result.
    words = split_words(f"{argument_name} {schema.description} {tool_name}".lower())
    return next((_SUFFIX_BY_DATA_FORMAT[word] for word in words if word in _SUFFIX_BY_DATA_FORMAT), None)


def build_sample_file(suffix: str) -> bytes | None:
    """The content of a small valid file with the extension `suffix`, or None for an unknown format."""
    if suffix in (".db", ".sqlite", ".sqlite3"):
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(f"{CREATE_TABLE_STATEMENT}; {SQL_WRITE_BY_KEYWORD['insert']}")
            return database.serialize()
    if suffix == ".zip":
        with ZipFile(buffer := BytesIO(), "w") as archive:
            archive.writestr(f"{SCRATCH_PREFIX}file.txt", "hubbub")
        return buffer.getvalue()
    sample = SAMPLE_BY_DOCUMENT_FORMAT.get({".md": "markdown", ".py": "python", ".yml": "yaml"}.get(suffix, suffix[1:]))
    return sample.encode() if sample else None


def find_stated_suffix(message: str) -> str | None:
    """The first document extension that the error `message` states apart from a file name."""
    suffixes = re.findall(r"(?<![\w/-])\.[a-z]{2,7}\b", message)
    return next((suffix for suffix in suffixes if suffix in DOCUMENT_SUFFIXES), None)


def find_document(directory: Path, suffixes: tuple[str, ...], name_pattern: str = "[!.]*") -> Path | None:
    """A small file in `directory` or one level below, by the order of `suffixes`. Hidden paths are skipped."""
    files = [
        path
        for pattern in (name_pattern, f"[!.]*/{name_pattern}")
        for path in sorted(islice(directory.glob(pattern), _MAX_SCANNED_ENTRIES))
        if path.suffix in suffixes and not contains_any_word(str(path.relative_to(directory)), _SECRET_WORDS)
    ]
    for path in sorted(files, key=lambda path: suffixes.index(path.suffix)):
        max_bytes = _MAX_BINARY_BYTES if path.suffix in _BINARY_SUFFIXES else _MAX_TEXT_BYTES
        with suppress(OSError):
            if path.is_file(follow_symlinks=False) and 0 < path.stat().st_size <= max_bytes:
                return path
    return None
