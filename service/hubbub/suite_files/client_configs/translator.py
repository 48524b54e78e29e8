"""Translates a config's servers to another client's format, without writing secrets or variable values."""

import re
from dataclasses import dataclass

import tomli_w

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.masking.secret_detection import TextSpan, find_command_secret_spans, find_secret_spans
from hubbub.suite_files.client_configs.dialects import CODEX, COPILOT_CLOUD, GEMINI, OPENCODE, ConfigDialect
from hubbub.suite_files.client_configs.entry import ServerEntry
from hubbub.suite_files.client_configs.loader import ClientConfig
from hubbub.suite_files.client_configs.variables import (
    DIRECTORY_FORMS,
    ConfigVariable,
    Template,
    format_with_placeholders,
    to_environment_name,
)

_UNPRINTABLE_PATTERN = re.compile(r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass
class ConfigTranslation:
    text: str
    notes: list[str]
    """Settings that were not translated, and the remaining manual steps."""


def translate_config(config: ClientConfig, target: ConfigDialect) -> ConfigTranslation:
    servers: Json = {}
    inputs: Json = {}
    notes: list[str] = []
    for entry in config.entries:
        if entry.unusable_reason or not (entry.enabled or target.toggle_key):
            notes.append(f"{entry.name}: left out, since {entry.unusable_reason or 'it is disabled'}")
            continue
        writer = _EntryWriter(entry, target)
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", entry.name) if target is CODEX else entry.name
        while name in servers:
            name += "-2"
        servers[name] = writer.build_settings()
        inputs |= writer.inputs
        notes += [f"{entry.name}: {note}" for note in dict.fromkeys(writer.notes)]
    data = ({"inputs": list(inputs.values())} if inputs else {}) | {target.keys[0]: servers}
    text = tomli_w.dumps(data) if target.syntax == "toml" else format_json(data, indent=2) + "\n"
    # Neither serializer escapes these characters, and a terminal would interpret them.
    return ConfigTranslation(_UNPRINTABLE_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text), notes)


class _EntryWriter:
    def __init__(self, entry: ServerEntry, target: ConfigDialect) -> None:
        self.entry = entry
        self.target = target
        self.notes: list[str] = []
        self.inputs: Json = {}

    def build_settings(self) -> Json:
        entry, target = self.entry, self.target
        if entry.url and not target.url_keys:
            settings = self.build_mcp_remote_fields(entry.url)
        else:
            settings = self.build_transport_fields() | (
                self.build_remote_fields(entry.url) if entry.url else self.build_stdio_fields()
            )
        if entry.tools is not None or "tools" in target.required_keys:
            settings |= self.build_field_if_supported(
                "its allowlist", target.tools_key, ["*"] if entry.tools is None else entry.tools
            )
        if entry.exclude_tools:
            settings |= self.build_field_if_supported("its excluded tools", target.exclude_key, entry.exclude_tools)
        if entry.timeout:
            timeout = entry.timeout if target is CODEX else round(entry.timeout * 1000)
            settings |= self.build_field_if_supported("its timeout", target.timeout_key, timeout)
        if not entry.enabled:
            settings[str(target.toggle_key)] = target.toggle_key == "disabled"
        if entry.oauth:
            self.notes.append("its OAuth settings were left out; set them up again")
        return {key: value for key, value in settings.items() if value != {}}

    def build_transport_fields(self) -> Json:
        types, transport = self.target.types, self.entry.transport
        if transport == "sse" and self.target is CODEX:
            self.notes.append(f"{self.target.title} does not support SSE")
        if not types:
            return {"type": "sse"} if transport == "sse" and self.target is GEMINI else {}
        return {"type": "sse" if transport == "sse" and "sse" in types else types[transport != "stdio"]}

    def build_stdio_fields(self) -> Json:
        entry, target = self.entry, self.target
        env = self.replace_setting_secrets(entry.env)
        # Few clients let an argument reference the server's own `env` variables, so their values are inlined.
        arguments = [_inline_env_variables(argument, env) for argument in entry.command]
        argument_spans = zip(
            arguments,
            find_command_secret_spans([format_with_placeholders(argument) for argument in arguments]),
            strict=True,
        )
        command = [
            self.render_template(self.replace_secrets_with_variables(argument, spans, f"ARG{index}"))
            for index, (argument, spans) in enumerate(argument_spans)
        ]
        settings: Json = {"command": command} if target is OPENCODE else {"command": command[0], "args": command[1:]}
        if target is CODEX and (
            forwarded_keys := [key for key, template in env.items() if _get_sole_variable_name(template) == key]
        ):
            settings["env_vars"] = forwarded_keys
            env = {key: template for key, template in env.items() if key not in forwarded_keys}
        settings[target.env_key] = {key: self.render_template(template) for key, template in env.items()}
        for key, template in (("cwd", entry.cwd), ("envFile", entry.env_file)):
            if template:
                settings |= self.build_field_if_supported(
                    f"its {key}", key if key in target.optional_keys else None, self.render_template(template)
                )
        return settings

    def build_remote_fields(self, url: Template) -> Json:
        settings: Json = {self.target.url_keys[0]: self.render_url(url)}
        headers = self.replace_setting_secrets(self.entry.headers)
        for key, text in list(headers.items()) if self.target is CODEX else ():
            if (
                key.lower() == "authorization"
                and text[:1] == ("Bearer ",)
                and (name := _get_sole_variable_name(text[1:]))
            ):
                settings["bearer_token_env_var"] = name
            elif name := _get_sole_variable_name(text):
                settings.setdefault("env_http_headers", {})[key] = name
            else:
                continue
            self.notes.append(f"the header {key} is read from the variable {name}")
            del headers[key]
        return settings | {self.target.headers_key: {key: self.render_template(text) for key, text in headers.items()}}

    def build_mcp_remote_fields(self, url: Template) -> Json:
        self.notes.append(f"{self.target.title} reads only commands from its file, so mcp-remote proxies the url")
        args = ["-y", "mcp-remote", self.render_url(url)]
        for key, text in self.replace_setting_secrets(self.entry.headers).items():
            args += ["--header", f"{key}:{self.render_template(text)}"]
        return {"command": "npx", "args": args}

    def render_url(self, url: Template) -> str:
        return self.render_template(
            self.replace_secrets_with_variables(
                url, find_secret_spans("url", format_with_placeholders(url)), "URL_SECRET"
            )
        )

    def build_field_if_supported(self, description: str, key: str | None, value: object) -> Json:
        if key is None:
            self.notes.append(
                f"{description} could not be translated, because {self.target.title} has no known key for that"
            )
        return {key: value} if key else {}

    def replace_setting_secrets(self, settings: dict[str, Template]) -> dict[str, Template]:
        is_header = settings is self.entry.headers
        return {
            key: self.replace_secrets_with_variables(
                template, find_secret_spans(key, format_with_placeholders(template), assume_secret=is_header), key
            )
            for key, template in settings.items()
        }

    def replace_secrets_with_variables(self, template: Template, spans: list[TextSpan], key: str) -> Template:
        """Replaces each literal secret with a variable. `spans` index into `format_with_placeholders(template)`."""
        base_name = key if key in self.entry.env else to_environment_name(f"{self.entry.name}_{key}")
        parts: list[str | ConfigVariable] = []
        offset = count = 0
        for part in template:
            length, position = len(format_with_placeholders((part,))), 0
            for start, end in sorted(spans) if isinstance(part, str) else ():
                if isinstance(part, str) and position <= start - offset < length:
                    count += 1
                    name = base_name if count == 1 else f"{base_name}_{count}"
                    self.notes.append(f"a literal secret became the variable {name}")
                    parts += [part[position : start - offset], ConfigVariable(name)]
                    position = end - offset
            parts.append(part[position:] if isinstance(part, str) else part)
            offset += length
        return tuple(part for part in parts if part)

    def render_template(self, template: Template) -> str:
        return "".join(part if isinstance(part, str) else self.render_variable(part) for part in template)

    def render_variable(self, variable: ConfigVariable) -> str:
        forms = self.target.variables or ()
        if variable.form in DIRECTORY_FORMS:
            return (
                variable.format_reference()
                if variable.form in forms
                else self.entry.scope.resolve_variable(variable) or "."
            )
        if variable.form == "${input:X}" and variable.form in forms:
            declared = self.entry.scope.inputs.get(variable.name, {})
            input_fields = {key: declared[key] for key in ("description", "password") if key in declared}
            self.inputs[variable.name] = {"type": "promptString", "id": variable.name, **input_fields}
            return variable.format_reference()
        name = _get_environment_name(variable)
        if self.target is COPILOT_CLOUD and not name.startswith("COPILOT_MCP_"):
            name = f"COPILOT_MCP_{name}"
        if not forms:
            self.notes.append(f"{self.target.title} is not known to expand variables; replace ${{{name}}} yourself")
        elif name != variable.name:
            self.notes.append(f"{variable.name} became the variable {name}")
        if variable.default is not None and variable.form in forms and not find_secret_spans(name, variable.default):
            return ConfigVariable(name, variable.form, variable.default).format_reference()
        if variable.default is not None:
            self.notes.append(f"the default of {name} was left out")
        return ConfigVariable(name).format_reference(forms[0] if forms else None)


def _inline_env_variables(argument: Template, env: dict[str, Template]) -> Template:
    pieces = (env.get(part.name, (part,)) if isinstance(part, ConfigVariable) else (part,) for part in argument)
    return tuple(part for piece in pieces for part in piece)


def _get_environment_name(variable: ConfigVariable) -> str:
    return to_environment_name(variable.name) if variable.form in ("${input:X}", "{file:X}") else variable.name


def _get_sole_variable_name(template: Template) -> str | None:
    """Returns the variable's name if `template` consists of exactly one variable."""
    is_single_variable = (
        len(template) == 1 and isinstance(template[0], ConfigVariable) and template[0].form not in DIRECTORY_FORMS
    )
    return (
        _get_environment_name(template[0]) if is_single_variable and isinstance(template[0], ConfigVariable) else None
    )
