"""Loads the server entries of a config file or of pasted text."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hubbub import Json
from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.core.files import normalize_source_text, read_text_file
from hubbub.core.json_values import as_dict
from hubbub.core.settings import Settings
from hubbub.core.text import format_suggestion
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.client_configs import dialect_detection
from hubbub.suite_files.client_configs.dialects import ConfigDialect
from hubbub.suite_files.client_configs.entry import ServerEntry
from hubbub.suite_files.client_configs.entry_parser import normalize_keys, parse_entry
from hubbub.suite_files.client_configs.lint import lint_entry
from hubbub.suite_files.client_configs.syntax import MAX_CONFIG_BYTES, parse_document
from hubbub.suite_files.client_configs.variables import VariableScope

_MAX_SERVERS = 1000


@dataclass
class ClientConfig:
    source: str
    dialect: ConfigDialect
    entries: list[ServerEntry]
    """Sorted by name."""
    note: str | None

    def to_masked_json(self) -> Json:
        return {
            "client": self.dialect.name,
            "note": self.note,
            "servers": [entry.to_masked_json() for entry in self.entries],
        }


def load_config(path: Path) -> ClientConfig:
    return _build_config(
        read_text_file(path, MAX_CONFIG_BYTES), str(path), Path(os.path.normpath(path.absolute())), os.environ
    )


def parse_config(text: str) -> ClientConfig:
    """Parses pasted `text`, without reading the environment or any file."""
    return _build_config(normalize_source_text(text), "config", None, {})


def select_entry(config: ClientConfig, name: str | None) -> ServerEntry:
    """Returns the entry `name`, even if it is disabled. If `name` is None, returns the only enabled entry."""
    names = [entry.name for entry in config.entries]
    if not names:
        raise InvalidInputError(f"{config.source} has no servers")
    if name is not None:
        if name not in names:
            suggestion = format_suggestion(name, names) or f"; it has {', '.join(names)}"
            raise NotFoundError(f"{config.source} has no server named {name!r}{suggestion}")
        return config.entries[names.index(name)]
    enabled = [entry for entry in config.entries if entry.enabled]
    if len(enabled) != 1:
        state = "several servers" if enabled else "only disabled servers"
        advice = "name one with --server, or with `name` in a suite"
        raise InvalidInputError(f"{config.source} has {state}: {', '.join(names)}; {advice}")
    return enabled[0]


def load_server_from_config(path: Path, name: str | None) -> Server:
    return select_entry(load_config(path), name).build_server()


def load_declared_servers(settings: Settings) -> dict[str, Server]:
    """Returns the usable servers in HUBBUB_SERVERS_FILE, and logs the error of each other one."""
    servers = {}
    for entry in _load_declared_entries(settings):
        try:
            servers[entry.name] = entry.build_server()
        except InvalidInputError as error:
            logging.getLogger(__name__).warning("HUBBUB_SERVERS_FILE: %s", error)
    return servers


def load_declared_server(settings: Settings, name: str) -> Server:
    return load_declared_entry(settings, name).build_server()


def load_declared_entry(settings: Settings, name: str) -> ServerEntry:
    entries = {entry.name: entry for entry in _load_declared_entries(settings)}
    if name not in entries:
        raise NotFoundError(f"HUBBUB_SERVERS_FILE declares no server named {name!r}{format_suggestion(name, entries)}")
    return entries[name]


def _load_declared_entries(settings: Settings) -> list[ServerEntry]:
    entries = load_config(settings.servers_file.expanduser()).entries if settings.servers_file else []
    return [entry for entry in entries if entry.enabled]


def _build_config(text: str, source: str, path: Path | None, environ: Mapping[str, str]) -> ClientConfig:
    document = parse_document(text, source)
    server_maps = dialect_detection.find_server_maps(document.data)
    dialect = dialect_detection.detect_dialect(path, document, server_maps)
    scope = VariableScope(environ, path and dialect_detection.find_project_root(path), _collect_inputs(document.data))
    shared_problems = dialect_detection.find_file_problems(path, document, dialect)
    entries: dict[str, ServerEntry] = {}
    for name, raw, key, entry_scope in _iter_raw_servers(document.data, server_maps, scope):
        if len(entries) == _MAX_SERVERS:
            raise InvalidInputError(f"{source}: more than the limit of {_MAX_SERVERS} servers")
        entry = _build_entry(name if name not in entries else f"{name} ({key})", raw, dialect, entry_scope)
        key_problem = dialect_detection.find_key_problem(key, dialect) if key in server_maps else None
        entry.problems[:0] = [*shared_problems, *filter(None, [key_problem])]
        _apply_policy(entry, document.data)
        entries[entry.name] = entry
    return ClientConfig(
        source,
        dialect,
        [entries[name] for name in sorted(entries)],
        dialect_detection.describe_file_location(path, dialect),
    )


def _iter_raw_servers(
    data: Json, server_maps: dict[str, Json], scope: VariableScope
) -> Iterator[tuple[str, Any, str, VariableScope]]:
    for key, servers in server_maps.items():
        yield from ((name, raw, key, scope) for name, raw in servers.items())
    # ~/.claude.json also keeps servers for each project.
    for directory, project in _get_dict(data, "projects").items():
        project_scope = replace(scope, root=scope.root and Path(directory))
        yield from ((name, raw, directory, project_scope) for name, raw in _get_dict(project, "mcpServers").items())


def _build_entry(name: str, raw: Any, dialect: ConfigDialect, scope: VariableScope) -> ServerEntry:
    if not isinstance(raw, dict):
        return ServerEntry(name, scope, unusable_reason="its settings must be an object")
    fields = normalize_keys(raw)
    entry = parse_entry(name, fields, dialect, scope)
    entry.problems += list(lint_entry(entry, raw, fields, dialect))
    return entry


def _collect_inputs(data: Json) -> dict[str, Json]:
    settings = _get_dict(data, "mcp") or _get_dict(_get_dict(data, "settings"), "mcp")
    items = _get_list(data, "inputs") + _get_list(data, "mcp.inputs") + _get_list(settings, "inputs")
    return {item["id"]: item for item in items if isinstance(item, dict) and isinstance(item.get("id"), str)}


def _apply_policy(entry: ServerEntry, data: Json) -> None:
    """Applies Gemini CLI's server policy under `mcp`, and opencode's server and tool switches under `tools`."""
    policy = _get_dict(data, "mcp")
    allowed = _get_list(policy, "allowed")
    if entry.name in _get_list(policy, "excluded") or (allowed and entry.name not in allowed):
        entry.enabled = False
    prefix = f"{entry.name}_"
    for pattern, is_enabled in _get_dict(data, "tools").items():
        if is_enabled is False and pattern.endswith("*") and fnmatchcase(prefix, pattern):
            entry.enabled = False
        elif is_enabled is False and pattern.startswith(prefix) and "*" in pattern:
            entry.problems.append(f'Hubbub does not apply the pattern "{pattern}"; list those tools in exclude_tools')
        elif is_enabled is False and pattern.startswith(prefix):
            entry.exclude_tools.append(pattern.removeprefix(prefix))


def _get_dict(data: Any, key: str) -> Json:
    return as_dict(as_dict(data).get(key))


def _get_list(data: Json, key: str) -> list[Any]:
    return value if isinstance(value := data.get(key), list) else []
