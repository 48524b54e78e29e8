"""Detects which client a config file is for, where its servers are, and whether that client would load them."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.suite_files.client_configs import dialects
from hubbub.suite_files.client_configs.dialects import DIALECTS, ConfigDialect
from hubbub.suite_files.client_configs.syntax import ConfigDocument

_DIALECTS_BY_DIRECTORY = {
    ".vscode": dialects.VSCODE,
    ".cursor": dialects.CURSOR,
    ".claude": dialects.CLAUDE_CODE,
    ".copilot": dialects.COPILOT_CLI,
    ".codex": dialects.CODEX,
    ".gemini": dialects.GEMINI,
    ".windsurf": dialects.WINDSURF,
    ".zed": dialects.ZED,
    ".opencode": dialects.OPENCODE,
}
_DIALECTS_BY_FILE_NAME = {
    "claude_desktop_config.json": dialects.CLAUDE_DESKTOP,
    ".claude.json": dialects.CLAUDE_CODE,
    "mcp-config.json": dialects.COPILOT_CLI,
    "mcp_config.json": dialects.WINDSURF,
}
_DISTINCTIVE_KEYS = (
    (dialects.GEMINI, {"httpUrl", "includeTools", "excludeTools", "trust"}),
    (dialects.WINDSURF, {"serverUrl"}),
    (dialects.COPILOT_CLI, {"tools"}),
)
_ADDRESS_KEYS = frozenset({"command", "url", "httpurl", "serverurl"})
_UNNAMED_SERVER_KEY = "(no key)"
_SERVER_KEYS = list(dict.fromkeys(key for dialect in DIALECTS.values() for key in dialect.keys if key))


def find_server_maps(data: Json) -> dict[str, Json]:
    """Returns each object of servers in `data`, by its dotted path as written in the file."""
    server_maps: dict[str, Json] = {}
    for key_path in _SERVER_KEYS:
        for path, value in _find_objects_at_path(data, _normalize_key(key_path)):
            # Under `mcp`, only opencode has servers. Gemini CLI has a policy there, and VS Code one more level.
            servers = _filter_servers(value) if key_path == "mcp" else value
            if servers and not _is_server(servers):
                server_maps[path] = servers
    return server_maps or _find_nonstandard_server_maps(data)


def _find_nonstandard_server_maps(data: Json) -> dict[str, Json]:
    if _is_server(data):
        return {_UNNAMED_SERVER_KEY: {"server": data}}
    servers = _filter_servers(data)
    # A settings file may contain other commands and URLs, which must not be mistaken for servers.
    if servers and all(isinstance(value, dict) for key, value in data.items() if not key.startswith(("$", "_"))):
        return {"": servers}
    candidates = {
        key: value for key, value in data.items() if isinstance(value, dict) and re.search("(?i)mcp|server", key)
    }
    return {key: servers for key, value in candidates.items() if (servers := _filter_servers(value))}


def detect_dialect(path: Path | None, document: ConfigDocument, server_maps: dict[str, Json]) -> ConfigDialect:
    return (_detect_dialect_by_path(path) if path else None) or _detect_dialect_by_content(document, server_maps)


def find_project_root(path: Path) -> Path:
    """Returns the base of relative paths. For a file in the home directory, that is the working directory."""
    directory = path.parent
    root = directory.parent if directory.name in (*_DIALECTS_BY_DIRECTORY, ".github", ".devcontainer") else directory
    return Path.cwd() if root == Path.home() else root


def find_file_problems(path: Path | None, document: ConfigDocument, dialect: ConfigDialect) -> list[str]:
    problems = [
        f'"{key}" is given twice in one object, and only the last one counts' for key in document.duplicate_keys[:10]
    ]
    if path and path.parent.name in _DIALECTS_BY_DIRECTORY and not _is_search_path(dialect, path):
        problems.append(f"{dialect.title} is not known to look here; it reads {dialect.search_paths[0]}")
    if path and document.syntax == "fragment":
        problems.append("the file lacks its outer braces")
    elif dialect.syntax == "json" and document.syntax == "jsonc":
        problems.append(f"{dialect.title} reads strict JSON, with no comments, trailing commas or single quotes")
    elif dialect.syntax and (dialect.syntax == "toml") != (document.syntax == "toml"):
        problems.append(f"{dialect.title} reads {'TOML' if dialect.syntax == 'toml' else 'JSON'}")
    return problems


def describe_file_location(path: Path | None, dialect: ConfigDialect) -> str | None:
    """Returns a note if no client loads a file at `path`. It may be a copy or sample, so that is not an error."""
    if dialect is dialects.COPILOT_CLOUD:
        return f"{dialect.title} reads this from a repository's settings, not from a file."
    if not path or path.parent.name in _DIALECTS_BY_DIRECTORY or _is_search_path(dialect, path):
        return None
    if not dialect.search_paths:
        return "No client is known to load a file from here by itself."
    return f"{dialect.title} does not load a file from here by itself; it reads {dialect.search_paths[0]}."


def find_key_problem(key: str, dialect: ConfigDialect) -> str | None:
    """Returns a message if `dialect` does not read servers under `key`."""
    if key in dialect.keys:
        return None
    actual_location = f'not under "{key}"' if key not in ("", _UNNAMED_SERVER_KEY) else "each by its name"
    title = "most clients read" if dialect is dialects.UNKNOWN else f"{dialect.title} reads"
    return f'{title} servers under "{dialect.keys[0]}", {actual_location}'


def _normalize_key(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def _find_objects_at_path(data: Any, key_path: str) -> list[tuple[str, Json]]:
    """Returns the objects at the dotted `key_path`, which a settings file may nest or write as one key."""
    matches = []
    for key, value in data.items():
        if isinstance(value, dict) and _normalize_key(key) == key_path:
            matches.append((key, value))
        elif isinstance(value, dict) and key_path.startswith(_normalize_key(key) + "."):
            matches += [
                (f"{key}.{path}", inner)
                for path, inner in _find_objects_at_path(value, key_path.removeprefix(_normalize_key(key) + "."))
            ]
    return matches


def _is_server(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") != "command"
        and any(key.lower() in _ADDRESS_KEYS and isinstance(item, str | list) for key, item in value.items())
    )


def _filter_servers(data: Json) -> Json:
    return {name: value for name, value in data.items() if _is_server(value)}


def _is_search_path(dialect: ConfigDialect, path: Path) -> bool:
    for search_path in dialect.search_paths:
        parts = PurePosixPath(search_path).parts
        if search_path.startswith("~/"):
            if path == Path.home().joinpath(*parts[1:]):
                return True
        elif path.parts[-len(parts) :] == parts and (len(parts) > 1 or path.parent.name not in _DIALECTS_BY_DIRECTORY):
            return True
    return False


def _detect_dialect_by_path(path: Path) -> ConfigDialect | None:
    path_dialect = next((dialect for dialect in DIALECTS.values() if _is_search_path(dialect, path)), None)
    return path_dialect or _DIALECTS_BY_DIRECTORY.get(path.parent.name) or _DIALECTS_BY_FILE_NAME.get(path.name.lower())


def _detect_dialect_by_content(document: ConfigDocument, server_maps: dict[str, Json]) -> ConfigDialect:
    if document.syntax == "toml":
        return dialects.CODEX
    key = next(iter(server_maps), "")
    if key and key not in dialects.UNKNOWN.keys:
        return next((dialect for dialect in DIALECTS.values() if key in dialect.keys), dialects.UNKNOWN)
    if "COPILOT_MCP_" in format_json(server_maps, ascii_only=True):
        return dialects.COPILOT_CLOUD
    used_keys = {
        key
        for servers in server_maps.values()
        for entry in servers.values()
        if isinstance(entry, dict)
        for key in entry
    }
    return next((dialect for dialect, keys in _DISTINCTIVE_KEYS if keys & used_keys), dialects.UNKNOWN)
