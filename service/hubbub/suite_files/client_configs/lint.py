"""Finds settings in a server entry that its client would silently ignore or reject."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from hubbub import Json
from hubbub.core.masking.secret_detection import find_command_secret_spans, find_secrets
from hubbub.suite_files.client_configs.dialects import CODEX, COPILOT_CLOUD, OPENCODE, UNKNOWN, ConfigDialect
from hubbub.suite_files.client_configs.entry import ServerEntry
from hubbub.suite_files.client_configs.entry_parser import KNOWN_KEYS, TRANSPORTS
from hubbub.suite_files.client_configs.variables import format_template, format_with_placeholders, iter_variables

_PLACEHOLDER_PATTERN = re.compile(
    r"<[^<>]*>|\[[^\[\]]*\]|.*\b(your|replace|changeme|placeholder|todo|x{4,})(\b|_).*|.*[-_ ]here|.*\.\.\.|\*+",
    re.IGNORECASE,
)


def lint_entry(entry: ServerEntry, raw: Json, fields: Json, dialect: ConfigDialect) -> Iterator[str]:
    """Yields the problems of `entry`. `raw` is its settings as written, and `fields` the result of `normalize_keys`."""
    yield from _lint_key_spelling(raw)
    yield from _lint_transport(entry, fields, dialect)
    if dialect is not UNKNOWN:
        yield from _lint_dialect_keys(entry, fields, dialect)
    yield from dict.fromkeys(_lint_variables(entry, dialect))
    yield from _lint_literal_secrets(entry)
    if any(re.match(r"[A-Za-z]:.*[\t\n\r\b\f]", format_template(argument), re.DOTALL) for argument in entry.command):
        yield "a path in the command contains an escape such as \\t or \\n; write each backslash twice"
    if "headersHelper" in fields:
        yield "Hubbub does not run headersHelper; give it those headers directly (CLI: --header)"


def _lint_key_spelling(raw: Json) -> Iterator[str]:
    canonical_keys = {key.lower(): key for key in KNOWN_KEYS}
    for key in list(raw)[:100]:
        if key not in KNOWN_KEYS and (
            matches := difflib.get_close_matches(key[:50].lower(), canonical_keys, n=1, cutoff=0.85)
        ):
            yield f'"{key}" is not a key that clients read; did you mean "{canonical_keys[matches[0]]}"?'


def _lint_transport(entry: ServerEntry, fields: Json, dialect: ConfigDialect) -> Iterator[str]:
    declared_type = fields.get("type")
    if fields.get("command") and fields.keys() & {"url", "httpUrl", "serverUrl"}:
        yield f"it has both a command and a url; Hubbub uses the {'url' if entry.url else 'command'}"
    if not isinstance(declared_type, str):
        return
    transport = TRANSPORTS.get(re.sub(r"[-_ ]", "", declared_type.lower()))
    if dialect.types and declared_type not in dialect.types:
        expected = "sse" if transport == "sse" and "sse" in dialect.types else dialect.types[bool(entry.url)]
        yield f'{dialect.title} does not read "type": "{declared_type[:50]}"; write "{expected}"'
    elif transport is None and not dialect.types:
        yield f'"{declared_type[:50]}" is not a transport; write "stdio", "http" or "sse"'
    elif transport is not None and not entry.unusable_reason and (transport == "stdio") == bool(entry.url):
        yield f'"type" is "{declared_type}", but it has a {"url" if entry.url else "command"}'


def _lint_dialect_keys(entry: ServerEntry, fields: Json, dialect: ConfigDialect) -> Iterator[str]:
    title = dialect.title
    for key in dialect.required_keys + (dialect.remote_required_keys if entry.url else ()):
        if key not in fields:
            yield f'{title} needs "{key}" here'
    if entry.url and not dialect.url_keys:
        yield f"{title} reads only commands from this file; add the url as a connector, or start it with mcp-remote"
    elif entry.url and not fields.keys() & set(dialect.url_keys):
        yield f'{title} reads the address from "{dialect.url_keys[0]}"'
    for expected, synonyms in (
        (dialect.env_key, ("env", "environment")),
        (dialect.headers_key, ("headers", "http_headers")),
        (dialect.tools_key, ("tools", "enabled_tools", "includeTools")),
        (dialect.toggle_key, ("enabled", "disabled")),
        (dialect.timeout_key, ("timeout", "tool_timeout_sec")),
    ):
        yield from (
            f'{title} reads "{expected}", not "{key}"'
            for key in synonyms
            if expected and key in fields.keys() - {expected}
        )
    if entry.command and isinstance(fields["command"], list) != (dialect is OPENCODE):
        shape = "one list of the program and its arguments" if dialect is OPENCODE else 'the program alone, with "args"'
        yield f'{title} reads "command" as {shape}'
    if dialect is CODEX and "bearer_token" in fields:
        yield f'{title} rejects "bearer_token"; name a variable in "bearer_token_env_var"'
    if dialect is CODEX and not re.fullmatch(r"[A-Za-z0-9_-]+", entry.name):
        yield f"{title} allows only letters, digits, - and _ in a server's name"


def _lint_variables(entry: ServerEntry, dialect: ConfigDialect) -> Iterator[str]:
    arguments = set(entry.command)
    for template in entry.iter_templates():
        for variable in iter_variables(template):
            # The server itself expands an argument that references one of its `env` variables.
            is_server_variable = variable.name in entry.env and template in arguments
            if variable.form == "${input:X}" and variable.form in (dialect.variables or ()):
                if variable.name not in entry.scope.inputs:
                    yield f'the input "{variable.name}" is not declared under "inputs"'
            elif is_server_variable or variable.from_key or dialect.variables is None:
                continue
            elif variable.form not in dialect.variables and variable.name != "extensionPath":
                expected = f"; it expands {', '.join(dialect.variables)}" if dialect.variables else ""
                yield f"{dialect.title} does not expand {replace(variable, default='...').format_reference()}{expected}"
            elif dialect is COPILOT_CLOUD and not variable.name.startswith("COPILOT_MCP_"):
                yield f"{dialect.title} sees only variables named COPILOT_MCP_*, not {variable.name}"
    if dialect.variables is not None and "$X" not in dialect.variables:
        for key, template in (*entry.env.items(), *entry.headers.items()):
            if re.fullmatch(r"(Bearer )?\$[A-Z][A-Z_]+", format_template(template)):
                yield f"{dialect.title} does not expand the $NAME in {key}"


def _lint_literal_secrets(entry: ServerEntry) -> Iterator[str]:
    arguments = [format_with_placeholders(argument) for argument in entry.command]
    spans = zip(arguments, find_command_secret_spans(arguments), strict=True)
    secrets_by_location = {
        **{
            key: find_secrets(key, format_with_placeholders(template))
            for key, template in (entry.env | entry.headers).items()
        },
        "the command": [argument[start:end] for argument, secret_spans in spans for start, end in secret_spans],
        "the url": find_secrets("url", format_with_placeholders(entry.url or ())),
        "the OAuth client secret": find_secrets(
            "secret", format_with_placeholders(entry.oauth.get("client_secret", ()))
        ),
    }
    for location, secrets in secrets_by_location.items():
        if any(not _PLACEHOLDER_PATTERN.fullmatch(secret[:200]) for secret in secrets):
            yield f"{location} contains a literal secret; keep it in a variable, out of this file"
        elif secrets:
            yield f"{location} still contains a placeholder"
