"""Parses one server entry, accepting the key names of every client."""

import re
import shlex
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.suite_files.client_configs.dialects import ConfigDialect
from hubbub.suite_files.client_configs.entry import ServerEntry
from hubbub.suite_files.client_configs.variables import (
    ConfigVariable,
    Template,
    VariableScope,
    format_template,
    parse_template,
)

KNOWN_KEYS = (
    *("type", "transport", "command", "args", "env", "environment", "envFile", "env_vars", "cwd"),
    *("url", "httpUrl", "serverUrl", "headers", "http_headers", "env_http_headers", "headersHelper"),
    *("bearer_token", "bearer_token_env_var", "oauth", "auth", "enabled", "disabled", "timeout", "tool_timeout_sec"),
    *("tools", "enabled_tools", "includeTools", "disabled_tools", "excludeTools", "disabledTools"),
    *("start", "hooks"),
)
TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "remote": "", "sse": "sse"}
_CANONICAL_KEYS = {key.lower(): key for key in KNOWN_KEYS}
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "fish", "cmd", "pwsh", "powershell"})
_TYPE_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_OAUTH_KEYS = {"clientid": "client_id", "clientsecret": "client_secret", "scope": "scope", "scopes": "scope"}


def normalize_keys(raw: Json) -> Json:
    """Returns `raw` with canonical key spelling and without null values."""
    fields = {_CANONICAL_KEYS.get(key.lower(), key): value for key, value in raw.items() if value is not None}
    if isinstance(nested := fields.get("command"), dict):  # Zed's older form
        fields |= {"command": nested.get("path"), "args": nested.get("args", []), "env": nested.get("env") or {}}
    return fields


def parse_entry(name: str, fields: Json, dialect: ConfigDialect, scope: VariableScope) -> ServerEntry:
    parser = _EntryParser(ServerEntry(name, scope), fields, dialect)
    parser.parse_fields()
    return parser.entry


class _EntryParser:
    def __init__(self, entry: ServerEntry, fields: Json, dialect: ConfigDialect) -> None:
        self.entry = entry
        self.fields = fields
        self.dialect = dialect

    def parse_fields(self) -> None:
        entry = self.entry
        declared_type = self.get_typed_field(str, "type") or self.fields.get("transport")
        normalized_type = re.sub(r"[-_ ]", "", declared_type.lower()) if isinstance(declared_type, str) else ""
        url = self.get_typed_field(str, "httpUrl", "serverUrl", "url")
        if url and (not self.fields.get("command") or TRANSPORTS.get(normalized_type, "stdio") != "stdio"):
            self.parse_remote_fields(
                url.strip(), TRANSPORTS.get(normalized_type) or ("http" if "httpUrl" in self.fields else None)
            )
        else:
            self.parse_stdio_fields()
        entry.hooks = self.get_typed_field(dict, "hooks") or {}
        entry.env = self.parse_template_map("env", "environment") | self.parse_forwarded_env()
        entry.enabled = self.parse_boolean("enabled") is not False and self.parse_boolean("disabled") is not True
        entry.timeout = self.parse_timeout()
        tools = self.parse_tool_names("tools", "enabled_tools", "includeTools")
        entry.tools = None if tools is None or "*" in tools else tools
        entry.exclude_tools = self.parse_tool_names("disabled_tools", "excludeTools", "disabledTools") or []

    def parse_stdio_fields(self) -> None:
        entry = self.entry
        arguments = self.parse_program() + self.parse_arguments("args", self.get_typed_field((list, str), "args") or [])
        if not arguments or not arguments[0] or not self.fields.get("command"):
            from_extension = "settings" in self.fields or "source" in self.fields
            entry.unusable_reason = entry.unusable_reason or (
                "it comes from an editor extension, so there is nothing to start"
                if from_extension
                else "it has neither a command nor a url"
            )
            return
        if any("\0" in argument for argument in arguments):
            entry.unusable_reason = "its command contains a NUL character"
        in_shell = PureWindowsPath(arguments[0]).stem.lower() in _SHELLS
        entry.command = [parse_template(argument, self.dialect, in_shell=in_shell) for argument in arguments]
        entry.cwd, entry.env_file = self.parse_template_field("cwd"), self.parse_template_field("envFile")

    def parse_program(self) -> list[str]:
        command = self.get_typed_field((str, list), "command") or []
        if isinstance(command, str) and (self.fields.get("args") or not re.match(r"[\w.-]+ +\S", command)):
            return [command]
        return self.parse_arguments("command", command)

    def parse_arguments(self, key: str, value: str | list[Any]) -> list[str]:
        if isinstance(value, list):
            return [self.coerce_to_string(key, item) for item in value]
        self.entry.problems.append(f'"{key}" has several arguments in one string; write "args" as a list')
        with suppress(ValueError):
            return shlex.split(value.replace("\\", "\\\\"))
        return [value]

    def parse_remote_fields(self, url: str, transport: str | None) -> None:
        entry = self.entry
        entry.url = parse_template(url, self.dialect)
        entry.is_transport_explicit = transport in ("http", "sse")
        inferred_transport = "sse" if url.partition("?")[0].rstrip("/").endswith("/sse") else "http"
        entry.transport = transport if transport in ("http", "sse") else inferred_transport
        entry.headers = self.parse_template_map("headers", "http_headers") | self.parse_env_headers()
        entry.oauth = self.parse_oauth()
        if start := self.get_typed_field(list, "start"):
            entry.start = [parse_template(argument, self.dialect) for argument in self.parse_arguments("start", start)]
            entry.cwd, entry.env_file = self.parse_template_field("cwd"), self.parse_template_field("envFile")
        if isinstance(entry.url[0] if entry.url else "", str) and not re.match(r"https?://", url, re.IGNORECASE):
            entry.unusable_reason = "Hubbub connects only to a url that starts with http:// or https://"

    def parse_env_headers(self) -> dict[str, Template]:
        headers: dict[str, Template] = {
            header: (ConfigVariable(format_template(name), from_key=True),)
            for header, name in self.parse_template_map("env_http_headers").items()
        }
        self.entry.optional_keys |= headers.keys()
        if name := self.get_typed_field(str, "bearer_token_env_var"):
            headers["Authorization"] = ("Bearer ", ConfigVariable(name, from_key=True))
        elif token := self.get_typed_field(str, "bearer_token"):
            headers["Authorization"] = (f"Bearer {token}",)
        return headers

    def parse_forwarded_env(self) -> dict[str, Template]:
        items = self.get_typed_field(list, "env_vars") or []
        names = [
            self.coerce_to_string("env_vars", item.get("name") if isinstance(item, dict) else item) for item in items
        ]
        self.entry.optional_keys |= set(names)
        return {name: (ConfigVariable(name, from_key=True),) for name in names}

    def parse_oauth(self) -> dict[str, Template]:
        block = self.fields.get("oauth") or self.fields.get("auth")
        oauth = {}
        for key, value in block.items() if isinstance(block, dict) else ():
            if value and (field_name := _OAUTH_KEYS.get(key.lower().replace("_", ""))):
                arguments = value if isinstance(value, list) else [value]
                oauth[field_name] = parse_template(
                    " ".join(self.coerce_to_string(key, argument) for argument in arguments), self.dialect
                )
        return oauth

    def parse_timeout(self) -> float | None:
        key = "tool_timeout_sec" if "tool_timeout_sec" in self.fields else "timeout"
        if key not in self.fields:
            return None
        value = self.fields[key]
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            self.entry.problems.append(f'"{key}" must be a number, without quotes')
            value = float(value) if "." in value else int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            self.entry.problems.append(f'"{key}" must be a number above 0')
            return None
        in_ms = key == "timeout" and (self.dialect.timeout_key == key or value >= 1000)
        if in_ms and value < 1000:
            self.entry.problems.append(f'"timeout" is in milliseconds; for {value} seconds write {value * 1000}')
        if in_ms and value < self.dialect.min_timeout_ms:
            return None
        return float(min(value, 86_400_000) / 1000 if in_ms else min(value, 86_400))

    def parse_boolean(self, key: str) -> bool | None:
        value = self.fields.get(key)
        if value is None or isinstance(value, bool):
            return value
        self.entry.problems.append(f'"{key}" must be true or false, without quotes')
        return str(value).lower() in ("true", "1", "yes")

    def parse_tool_names(self, *keys: str) -> list[str] | None:
        value = self.get_typed_field((list, str), *keys)
        if isinstance(value, str):
            self.entry.problems.append('tools must be given as a list, such as ["a", "b"] or ["*"]')
            return [name.strip() for name in value.split(",") if name.strip()]
        return None if value is None else [self.coerce_to_string(keys[0], item) for item in value]

    def parse_template_map(self, *keys: str) -> dict[str, Template]:
        mapping = self.get_typed_field(dict, *keys) or {}
        return {
            key: parse_template(self.coerce_to_string(key, item), self.dialect)
            for key, item in mapping.items()
            if item is not None
        }

    def parse_template_field(self, key: str) -> Template | None:
        value = self.get_typed_field(str, key)
        return parse_template(value, self.dialect) if value else None

    def coerce_to_string(self, key: str, value: Any) -> str:
        if isinstance(value, bool | int | float):
            return format_json(value, ascii_only=True)
        if not isinstance(value, str):
            self.entry.unusable_reason = f'"{key}" contains a value that is not a string'
            return ""
        return value

    def get_typed_field(self, types: type | tuple[type, ...], *keys: str) -> Any:
        """Returns the value of the first of `keys` that is present. A value not of `types` makes the entry unusable."""
        key = next((key for key in keys if key in self.fields), None)
        if key is None or isinstance(self.fields[key], types):
            return self.fields.get(key or "")
        type_name = _TYPE_NAMES[types[0] if isinstance(types, tuple) else types]
        self.entry.unusable_reason = f'"{key}" must be {type_name}'
        return None
