"""A server entry of a config file, and its conversion to a Server by resolving its variables."""

import io
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dotenv import dotenv_values
from pydantic import BaseModel, ValidationError

from hubbub import Json
from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.files import read_text_file
from hubbub.core.masking.masker import SecretMasker
from hubbub.core.masking.secret_detection import find_secrets
from hubbub.schemas.suite.hooks import Hooks
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.client_configs.dialects import UNKNOWN
from hubbub.suite_files.client_configs.variables import (
    DIRECTORY_FORMS,
    ConfigVariable,
    Template,
    VariableScope,
    iter_variables,
    parse_template,
)
from hubbub.suite_files.masking import add_secrets, mask_command, mask_value

_EMPTY_MAPPING: Mapping[str, str] = {}


@dataclass
class ServerEntry:
    name: str
    scope: VariableScope
    transport: str = "stdio"
    is_transport_explicit: bool = False
    command: list[Template] = field(default_factory=list)
    start: list[Template] = field(default_factory=list)
    """The command that starts the server at `url`. No client has this key or `hooks`."""
    hooks: Json = field(default_factory=dict)
    cwd: Template | None = None
    env: dict[str, Template] = field(default_factory=dict)
    env_file: Template | None = None
    url: Template | None = None
    headers: dict[str, Template] = field(default_factory=dict)
    oauth: dict[str, Template] = field(default_factory=dict)
    optional_keys: set[str] = field(default_factory=set)
    """Keys of `env` and `headers` that are omitted if their variable is unset."""
    tools: list[str] | None = None
    exclude_tools: list[str] = field(default_factory=list)
    enabled: bool = True
    timeout: float | None = None
    problems: list[str] = field(default_factory=list)
    unusable_reason: str | None = None
    """Why Hubbub cannot connect to it."""

    def iter_templates(self) -> Iterator[Template]:
        yield from (*self.command, *self.start, *self.env.values(), *self.headers.values(), *self.oauth.values())
        yield from (template for template in (self.url, self.cwd, self.env_file) if template)

    def to_masked_json(self) -> Json:
        """Returns the entry as `hubbub servers --json` prints it, without secrets."""
        resolver = _EntryResolver(self, _EMPTY_MAPPING, _EMPTY_MAPPING)
        mask = SecretMasker(resolver.secrets)
        command, url = resolver.fields.get("command"), resolver.fields.get("url")
        return {
            "name": self.name,
            "transport": self.transport,
            "command": command and [mask(argument) for argument in mask_command(command)],
            "url": url and mask(mask_value("url", url)),
            "env": sorted({*self.env, *resolver.env}),
            "headers": sorted(self.headers),
            "tools": self.tools and [tool for tool in self.tools if tool not in self.exclude_tools],
            "exclude_tools": self.exclude_tools,
            "enabled": self.enabled,
            "timeout": self.timeout,
            "unresolved": sorted({variable.name for variable in resolver.unset_variables + resolver.omitted_variables}),
            "problems": [
                mask(problem) for problem in (*self.problems, self.unusable_reason, resolver.failure) if problem
            ],
        }

    def find_unset_variables(
        self, env: Mapping[str, str] = _EMPTY_MAPPING, headers: Mapping[str, str] = _EMPTY_MAPPING
    ) -> list[ConfigVariable]:
        return _EntryResolver(self, env, headers).unset_variables

    def build_server(
        self, env: Mapping[str, str] = _EMPTY_MAPPING, headers: Mapping[str, str] = _EMPTY_MAPPING
    ) -> Server:
        """Resolves the entry. `env` and `headers` override the file's, and `env` also supplies variables and inputs."""
        resolver = _EntryResolver(self, env, headers)
        fields = {"name": self.name, "tools": self.tools, "exclude_tools": self.exclude_tools, **resolver.fields}
        server = self._validate_resolved(Server, fields, resolver)
        add_secrets(server, resolver.secrets)
        return server

    def build_hooks(self) -> tuple[Hooks, list[str]]:
        """Resolves the entry's hooks. Also returns the values of their variables that may be secrets."""
        resolver = _EntryResolver(self, _EMPTY_MAPPING, _EMPTY_MAPPING)
        hooks = self._validate_resolved(Hooks, resolver.render_json(self.hooks), resolver)
        for _, hook in hooks.iter_hooks():
            if hook.command and (cwd := self.scope.resolve_relative_path(hook.cwd or ".")):
                hook.cwd = str(cwd)
        return hooks, resolver.secrets

    def _validate_resolved[M: BaseModel](self, model: type[M], fields: Json, resolver: _EntryResolver) -> M:
        if cause := self.unusable_reason or resolver.failure:
            raise InvalidInputError(f"server {self.name!r}: {cause}")
        if names := list(dict.fromkeys(variable.name for variable in resolver.unset_variables)):
            advice = f"set it in the environment, or pass --env {names[0]}=VALUE" if self.scope.root else "fill it in"
            raise InvalidInputError(f"server {self.name!r} needs a value for {' and '.join(names)}; {advice}")
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            details = error.errors()[0]
            raise InvalidInputError(
                f"server {self.name[:200]!r}: {'.'.join(map(str, details['loc']))}: {details['msg']}"
            ) from None


class _EntryResolver:
    """Resolves the variables in an entry's fields. A reference to an unset variable is left unchanged."""

    def __init__(self, entry: ServerEntry, env: Mapping[str, str], headers: Mapping[str, str]) -> None:
        self.entry = entry
        self.scope = replace(entry.scope, environ={**entry.scope.environ, **env})
        self.unset_variables: list[ConfigVariable] = []
        self.omitted_variables: list[ConfigVariable] = []
        self.secrets: list[str] = []
        self.failure: str | None = None
        inputs = {
            v.name for template in entry.iter_templates() for v in iter_variables(template) if v.form == "${input:X}"
        }
        forwarded_env = {name: value for name, value in env.items() if name not in inputs or name in entry.env}
        self.env = self._load_env_file() | self._resolve_template_map(entry.env, forwarded_env)
        # Arguments may reference the entry's own `env` variables.
        self.scope = replace(self.scope, environ=ChainMap(self.env, dict(self.scope.environ)))
        self.fields = self._resolve_remote_fields(headers) if entry.url else self._resolve_process_fields("command")
        if entry.start:
            self.fields |= self._resolve_process_fields("start")

    def render_json(self, value: Any) -> Any:
        """Returns `value` with the variables in its strings resolved."""
        if isinstance(value, dict):
            return {key: self.render_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.render_json(item) for item in value]
        return self._render_template(parse_template(value, UNKNOWN)) if isinstance(value, str) else value

    def _resolve_process_fields(self, command_key: str) -> dict[str, Any]:
        configured_cwd = self._render_template(self.entry.cwd) if self.entry.cwd else None
        cwd = self.scope.resolve_relative_path(configured_cwd or ".") or configured_cwd
        command = [self._render_template(argument) for argument in getattr(self.entry, command_key)]
        return {command_key: command or None, "env": self.env, "cwd": cwd and str(cwd)}

    def _resolve_remote_fields(self, headers: Mapping[str, str]) -> dict[str, Any]:
        entry = self.entry
        return {
            "url": self._render_template(entry.url or ()),
            "headers": self._resolve_template_map(entry.headers, headers, ignore_case=True),
            "transport": "sse" if entry.transport == "sse" and entry.is_transport_explicit else None,
            "oauth": {key: self._render_template(template) for key, template in entry.oauth.items()} or None,
        }

    def _resolve_template_map(
        self, settings: dict[str, Template], overrides: Mapping[str, str], *, ignore_case: bool = False
    ) -> dict[str, str]:
        overridden_keys = {key.lower() for key in overrides} if ignore_case else set()
        values = {}
        for key, template in settings.items():
            if key in overrides or key.lower() in overridden_keys:
                continue
            unset = [variable for variable in iter_variables(template) if self.scope.resolve_variable(variable) is None]
            if unset and key in self.entry.optional_keys:
                self.omitted_variables += unset
            else:
                values[key] = self._render_template(template)
        return values | dict(overrides)

    def _render_template(self, template: Template) -> str:
        return "".join(part if isinstance(part, str) else self._resolve_variable(part) for part in template)

    def _resolve_variable(self, variable: ConfigVariable) -> str:
        value = self.scope.resolve_variable(variable)
        if value is None:
            self.unset_variables.append(variable)
            return variable.format_reference()
        if variable.form not in DIRECTORY_FORMS:
            name = "password" if self.scope.inputs.get(variable.name, {}).get("password") else variable.name
            self.secrets += find_secrets(name, value, assume_secret=value != variable.default)
        return value

    def _load_env_file(self) -> dict[str, str]:
        if not self.entry.env_file:
            return {}
        path = self.scope.resolve_relative_path(self._render_template(self.entry.env_file))
        if path is None:
            self.failure = "its envFile cannot be read from pasted text; put the variables in env"
            return {}
        try:
            dotenv = dotenv_values(stream=io.StringIO(read_text_file(path, 2**20)), interpolate=False)
        except HubbubError as error:
            self.failure = f"envFile: {error}"
            return {}
        values = {name: value for name, value in dotenv.items() if value is not None}
        self.secrets += [
            secret for name, value in values.items() for secret in find_secrets(name, value, assume_secret=True)
        ]
        return values
