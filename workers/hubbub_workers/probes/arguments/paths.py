"""Values for path arguments: existing paths for reads, and paths in a scratch directory for writes."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from hubbub import Json
from hubbub.schemas.probes import SCRATCH_PREFIX
from hubbub.schemas.suite.server import Server
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.probes.arguments.documents import (
    DOCUMENT_SUFFIXES,
    TEXT_SUFFIXES,
    build_sample_file,
    find_document,
    find_stated_suffix,
    infer_suffix,
)
from hubbub_workers.probes.arguments.git_repository import create_git_repository
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, resolve_input_schema

_DIRECTORY_WORDS = build_word_set("directory dir folder cwd workdir")
_PATH_WORDS = _DIRECTORY_WORDS | build_word_set("path file filename filepath")
_LOCATION_WORDS = build_word_set("source src destination dest dst target from to repo repository root output input")
_NEW_PATH_WORDS = build_word_set("destination dest dst target to new output out")
_CREATE_VERBS = build_word_set("create new make mkdir write save export")
_PATH_HINT_PATTERN = re.compile(r"\b(?:path|directory|folder)\b", re.IGNORECASE)
_DIRECTORY_HINT_PATTERN = re.compile(r"\A[^.]*?(?:director|folder|repo|\btree\b)", re.IGNORECASE)
_DIRECTORY_ERROR_PATTERN = re.compile(r"(?:not|must be) an? (?:\w+ )?(?:directory|folder)|ENOTDIR", re.IGNORECASE)
_EXPRESSION_HINT_PATTERN = re.compile(r"json ?pointer|xpath|dot[ -]notation", re.IGNORECASE)
_JSON_PATH_PATTERN = re.compile(r"json ?path", re.IGNORECASE)
_MAX_CONFIGURED_DIRECTORIES = 2


def is_path_argument(schema: ResolvedSchema, tool_name: str) -> bool:
    """Whether a string for `schema` names a file or a directory."""
    words = split_identifier(schema.name)
    if (
        schema.choices
        or schema.type != "string"
        or _EXPRESSION_HINT_PATTERN.search(f"{schema.name} {schema.description}")
        or is_json_path(schema)
    ):
        return False
    if _PATH_WORDS.intersection(words[-2:-1] if words[-1:] == ("name",) else words[-1:]):
        return True
    return bool(_LOCATION_WORDS.intersection(words[-1:])) and bool(
        _PATH_HINT_PATTERN.search(schema.description) or contains_any_word(tool_name, _PATH_WORDS)
    )


def is_json_path(schema: ResolvedSchema) -> bool:
    """Whether a string for `schema` is a JSONPath expression, which `$` satisfies."""
    is_named = bool(_JSON_PATH_PATTERN.search(schema.description)) and "file" not in schema.description.lower()
    return is_named or schema.merged.get("default") == "$"


def iter_path_values(schema: ResolvedSchema, value: Any, tool_name: str) -> Iterator[str]:
    """The strings in `value`, at any depth, that `schema` describes as paths."""
    if isinstance(value, dict):
        for name, part in value.items():
            field = schema.fields.get(name) or ResolvedSchema(name, None, schema.root)
            yield from iter_path_values(field, part, tool_name)
    elif isinstance(value, list):
        for item in value:
            yield from iter_path_values(schema.item_schema, item, tool_name)
    elif isinstance(value, str) and is_path_argument(schema, tool_name):
        yield value


def has_only_scratch_paths(tool: Json, arguments: Any) -> bool:
    """Whether each path in `arguments` has a scratch name, from this check or an earlier one."""
    paths = iter_path_values(resolve_input_schema(tool), arguments, tool["name"])
    return all(SCRATCH_PREFIX in path and ".." not in path for path in paths)


class PathProvider:
    """Accesses the file system only for a server that runs as a local command."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._working_directory = Path(server.cwd or ".").absolute()
        self._scratch_name = f"{SCRATCH_PREFIX}{secrets.token_hex(4)}"
        self._has_scratch_paths = False
        self._stated_suffixes: dict[str, str] = {}
        self._directory_tools: set[str] = set()

    def record_error(self, tool_name: str, message: str) -> None:
        """If `message` states a file extension, or asks for a directory, later paths for the tool comply."""
        if _DIRECTORY_ERROR_PATTERN.search(message):
            self._directory_tools.add(tool_name)
        if suffix := find_stated_suffix(message):
            self._stated_suffixes.setdefault(tool_name, suffix)

    def suggest_read_paths(self, schema: ResolvedSchema, tool: Json) -> list[str]:
        """Existing directories and small documents, under the roots, the command's directories and its `cwd`."""
        if not self._server.command:
            return [str(directory) for directory in self._configured_directories]
        directories = self._source_directories
        suffix = self._stated_suffixes.get(tool["name"]) or infer_suffix(schema, tool)
        files = [
            str(path)
            for directory in directories
            if (file := find_document(directory, (suffix, *TEXT_SUFFIXES) if suffix else TEXT_SUFFIXES))
            for path in (file, file.relative_to(directory))
        ]
        if suffix and (output := self._find_output_file(suffix)):
            files.insert(sum(file.endswith(suffix) for file in files), str(output))
        if suffix and not any(file.endswith(suffix) for file in files) and build_sample_file(suffix):
            # Without permission to write, only the temporary directory receives a file.
            self._has_scratch_paths = True
            _create_scratch_file(self._scratch_directories[-1], f"hubbub{suffix}", None)
            files.insert(0, str(self._scratch_directories[-1] / f"hubbub{suffix}"))
        names = [str(directory) for directory in directories]
        return [*names, *files] if _expects_directory(schema, tool) else [*files, *names]

    def create_scratch_paths(self, schema: ResolvedSchema, tool: Json) -> list[str]:
        """Paths in the scratch directory, the most likely kind first: a directory, an existing file or a new path."""
        self._has_scratch_paths = True
        is_directory = _expects_directory(schema, tool) or tool["name"] in self._directory_tools
        stem = "-".join(split_identifier(f"hubbub {tool['name']} {schema.name}"))[:60]
        suffix = self._stated_suffixes.get(tool["name"]) or infer_suffix(schema, tool) or ".txt"
        source = self._find_source_file(suffix)
        # A copy has its own name, so that a call that failed before `source` existed is not taken for a repeat.
        existing_file = f"{stem}{'-copy' if source else ''}{suffix}"
        new_path = f"{stem}-new{'' if is_directory else suffix}"
        prefers_new = contains_any_word(schema.name, _NEW_PATH_WORDS) or contains_any_word(tool["name"], _CREATE_VERBS)
        names = [existing_file, new_path]
        if is_directory:
            # Copying a directory to a destination inside itself would double its size on every probe.
            names[0] = stem if _has_other_destination(schema, tool) else ""
            existing_file = str(Path(names[0], existing_file))
        if self._server.command:
            for directory in self._scratch_directories:
                _create_scratch_file(directory, existing_file, source)
        # A relative path is for a server that resolves paths against a directory of its own.
        directories = [*self._scratch_directories[:-1], Path(self._scratch_name), *self._scratch_directories[-1:]]
        paths = [str(directory / name) for name in (names[::-1] if prefers_new else names) for directory in directories]
        return [*paths, f"{self._scratch_name}-{new_path}"]

    def is_scratch_path(self, path: str) -> bool:
        return ".." not in path and path.startswith((self._scratch_name, *map(str, self._scratch_directories)))

    def remove_scratch_paths(self) -> None:
        if not (self._has_scratch_paths and self._server.command):
            return
        for parent in {self._working_directory, *(directory.parent for directory in self._scratch_directories)}:
            for path in parent.glob(f"{self._scratch_name}*"):
                shutil.rmtree(path, ignore_errors=True)
                with suppress(OSError):
                    path.unlink()

    def _find_source_file(self, suffix: str) -> Path | None:
        """A file of the format `suffix` to copy: an existing document, or else one that a tool has produced."""
        if not self._server.command or suffix not in DOCUMENT_SUFFIXES:
            return None
        documents = (find_document(directory, (suffix,)) for directory in self._source_directories)
        existing = (path for path in documents if path and SCRATCH_PREFIX not in str(path))
        return next(existing, None) or self._find_output_file(suffix)

    def _find_output_file(self, suffix: str) -> Path | None:
        """A file that a tool has written to a new scratch path."""
        files = (find_document(directory, (suffix,), "*-new.*") for directory in self._scratch_directories)
        return next(filter(None, files), None)

    @cached_property
    def _source_directories(self) -> list[Path]:
        return list(dict.fromkeys([*self._configured_directories, self._working_directory]))

    @cached_property
    def _scratch_directories(self) -> list[Path]:
        """One in each configured directory, because a server may refuse all paths outside them."""
        temporary = [Path(tempfile.gettempdir())] if self._server.command else []
        parents = [*(each for each in self._configured_directories if each not in temporary), *temporary]
        return [parent / self._scratch_name for parent in parents]

    @cached_property
    def _configured_directories(self) -> list[Path]:
        """The roots, and the directories in the command's arguments and in `env`."""
        server = self._server
        paths = [Path(unquote(urlsplit(uri).path)) for uri in server.roots]
        if server.command:
            values = [argument.rpartition("=")[2] for argument in server.command[1:]]
            values += [
                value
                for name, value in server.env.items()
                if Path(value).is_absolute() and name not in ("HOME", "PATH", "PYTHONPATH", "NODE_PATH")
            ]
            paths += [self._working_directory / value for value in values if value == "." or "/" in value]
            paths = [Path(os.path.normpath(path)) for path in paths if path.is_dir()]
        return list(dict.fromkeys(paths))[:_MAX_CONFIGURED_DIRECTORIES]


def _has_other_destination(schema: ResolvedSchema, tool: Json) -> bool:
    return any(
        name != schema.name and contains_any_word(name, _NEW_PATH_WORDS) and is_path_argument(field, tool["name"])
        for name, field in resolve_input_schema(tool).fields.items()
    )


def _expects_directory(schema: ResolvedSchema, tool: Json) -> bool:
    if contains_any_word(schema.name, _DIRECTORY_WORDS | {"repo", "repository", "root"}):
        return True
    hint = schema.description or " ".join(split_identifier(tool["name"]))
    return "file" not in f"{schema.name} {hint}".lower() and bool(_DIRECTORY_HINT_PATTERN.search(hint))


def _create_scratch_file(directory: Path, name: str, source: Path | None) -> None:
    with suppress(OSError):
        if not directory.exists():
            directory.mkdir(mode=0o700)
            # This stops Git from finding, and changing, a repository that encloses the directory.
            create_git_repository(directory)
        (directory / name).parent.mkdir(exist_ok=True)
        content = source.read_bytes() if source else build_sample_file(Path(name).suffix)
        (directory / name).write_bytes(content or b"hubbub\n")
