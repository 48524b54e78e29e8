"""Parsing and serialization of suite files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from hubbub import Json
from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.files import normalize_source_text, read_text_file, resolve_path
from hubbub.core.http import find_url_error, merge_headers
from hubbub.schemas.suite.automation import is_url_masked
from hubbub.schemas.suite.hooks import HOOK_STAGES
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.server_overlay import overlay_server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.client_configs.loader import load_config, select_entry
from hubbub.suite_files.clients.registry import get_profile, load_profiles
from hubbub.suite_files.consistency import iter_unknown_identities
from hubbub.suite_files.masking import add_secrets
from hubbub.suite_files.notification_urls import validate_notification_url
from hubbub.suite_files.problems import FieldPath, ProblemCollector
from hubbub.suite_files.validation_errors import format_command_list_hint, report_validation_errors
from hubbub.suite_files.values import NUMBER_PATTERN, NodeConverter
from hubbub.suite_files.yaml_nodes import MAX_SUITE_BYTES, is_json, parse_nodes


def load_suite(path: Path, *, env: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None) -> Suite:
    """Loads a suite file, expands its variables, resolves `server.config` and makes `server.cwd` absolute.

    `env` and `headers` override the server's. `env` also supplies values for the file's variables.
    """
    problems = ProblemCollector(str(path))
    suite = _parse_and_validate_suite(read_text_file(path, MAX_SUITE_BYTES), problems, {**os.environ, **(env or {})})
    suite_directory = path.absolute().parent
    suite.server.env |= env or {}
    suite.server.headers = merge_headers(suite.server.headers, headers or {})
    suite.server, timeout = _resolve_paths(suite.server, ("server",), suite_directory, problems)
    suite.timeout = suite.timeout or timeout
    suite.other_servers = [
        _resolve_paths(server, ("other_servers", index), suite_directory, problems)[0]
        for index, server in enumerate(suite.other_servers)
    ]
    for stage in HOOK_STAGES:
        for index, hook in enumerate(suite.hooks.get_stage(stage)):
            if hook.command:
                hook.cwd = str(resolve_path(suite_directory, hook.cwd or "."))
                _check_program(hook.command, Path(hook.cwd), ("hooks", stage, index, "command"), problems)
    _check_notification_urls(suite.notify, problems)
    problems.raise_if_any()
    return suite


def parse_suite(text: str) -> Suite:
    """Parses untrusted `text`, without expanding variables or reading files."""
    return _parse_and_validate_suite(normalize_source_text(text), ProblemCollector("suite"), None)


def dump_suite(suite: Suite) -> str:
    """Serializes `suite` as YAML, omitting defaults. Secrets are not masked, so call `mask_suite` before display."""
    data = suite.model_dump(exclude_defaults=True)
    leading_fields = {key: data.pop(key) for key in ("project", "server")}
    return dump_block_yaml(leading_fields | data)


def dump_block_yaml(value: Json | list[Json]) -> str:
    return yaml.dump(value, Dumper=_SuiteDumper, sort_keys=False, allow_unicode=True, width=100)


def dump_flow_yaml(value: Json) -> str:
    """Serializes `value` as single-line, flow-style YAML."""
    options: Json = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True, "width": MAX_SUITE_BYTES}
    return str(yaml.dump(value, Dumper=_SuiteDumper, **options)).strip()


def parse_raw_suite(text: str, source: str) -> Json:
    """Parses `text` to plain data, without validation or variable expansion. `source` names it in errors."""
    problems = ProblemCollector(source)
    data = _parse_suite_data(text, NodeConverter(problems, None, is_json=is_json(text)))
    problems.raise_if_any()
    return data


class _SuiteDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Also quotes strings that PyYAML leaves plain but the suite loader would read differently."""
        ambiguous = (
            NUMBER_PATTERN.match(data) or data.lower() in ("true", "false") or re.search("[\x85\u2028\u2029“‘]", data)
        )
        quoted = ambiguous or (self.default_flow_style and "\n" in data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, style='"' if quoted else None)


_SuiteDumper.add_representer(str, _SuiteDumper.represent_str)


def _parse_suite_data(text: str, converter: NodeConverter) -> Json:
    problems = converter.problems
    data = converter.convert_node(parse_nodes(text, problems), Suite)
    if not isinstance(data, dict):
        raise InvalidInputError(f"{problems.source}:1: a suite must be a mapping, starting with `project: NAME`")
    if data.keys() & {"mcpServers", "servers", "mcp", "context_servers"} and "server" not in data:
        raise InvalidInputError(
            f"{problems.source}: this is a client's config file, not a suite; pass it with --config"
        )
    return data


def _parse_and_validate_suite(text: str, problems: ProblemCollector, environ: Mapping[str, str] | None) -> Suite:
    converter = NodeConverter(problems, environ, is_json=is_json(text))
    data = _parse_suite_data(text, converter)
    try:
        suite = Suite.model_validate(data)
    except ValidationError as error:
        report_validation_errors(error, problems)
    _check_url(data, problems)
    _check_clients(data, problems)
    problems.raise_if_any()
    for field_path, message in iter_unknown_identities(suite):
        problems.add_problem(field_path, message)
    problems.raise_if_any()
    add_secrets(suite.server, converter.secrets)
    return suite


def _check_notification_urls(urls: list[str], problems: ProblemCollector) -> None:
    for index, url in enumerate(urls):
        try:
            if not is_url_masked(url):
                validate_notification_url(url, is_trusted=True)
        except InvalidInputError as error:
            problems.add_problem(("notify", index), str(error))


def _check_url(data: Json, problems: ProblemCollector) -> None:
    others = data.get("other_servers")
    servers: dict[FieldPath, Any] = {("server",): data.get("server")}
    servers |= {("other_servers", index): item for index, item in enumerate(others if isinstance(others, list) else ())}
    for field_path, server in servers.items():
        url = server.get("url") if isinstance(server, dict) else None
        if isinstance(url, str) and "${" not in url and (problem := find_url_error(url)):
            problems.add_problem((*field_path, "url"), problem)


def _check_clients(data: Json, problems: ProblemCollector) -> None:
    custom, names = data.get("profiles", []), data.get("clients", [])
    if not isinstance(custom, list) or len(custom) > 100 or not all(isinstance(entry, dict) for entry in custom):
        return
    try:
        profiles = load_profiles(custom)
    except InvalidInputError as error:
        match = re.match(r"profiles\[(\d+)\]: ", str(error))
        problems.add_problem(("profiles", int(match[1]) if match else 0), str(error)[match.end() if match else 0 :])
        return
    for index, name in enumerate(names[:100] if isinstance(names, list) else [names]):
        try:
            if isinstance(name, str) and name.strip().lower() != "all":
                get_profile(name.strip(), profiles)
        except InvalidInputError as error:
            problems.add_problem(("clients", index), str(error))


def _resolve_paths(
    server: Server, field_path: FieldPath, directory: Path, problems: ProblemCollector
) -> tuple[Server, float | None]:
    """Returns `server` with `config` and `cwd` resolved against `directory`, and the timeout in its config file."""
    timeout = None
    if server.cwd:
        server.cwd = str(resolve_path(directory, server.cwd))
    if server.config:
        try:
            server, timeout = _resolve_config(server, resolve_path(directory, server.config))
        except HubbubError as error:
            problems.add_problem((*field_path, "config"), str(error))
    if command := server.command or server.start:
        server.cwd = server.cwd or str(directory)
        _check_program(command, Path(server.cwd), (*field_path, "start" if server.start else "command"), problems)
    return server, timeout


def _check_program(command: list[str], cwd: Path, field_path: FieldPath, problems: ProblemCollector) -> None:
    if len(command) == 1 and re.match(r"[\w.-]+ ", command[0]) and not os.path.exists(cwd / command[0]):  # noqa: PTH110
        problems.add_problem(field_path, format_command_list_hint(command[0]))


def _resolve_config(suite_server: Server, path: Path) -> tuple[Server, float | None]:
    """Resolves `config` from the file at `path`. The fields of `suite_server` take precedence."""
    entry = select_entry(load_config(path), suite_server.name if "name" in suite_server.model_fields_set else None)
    config_server = entry.build_server(env=suite_server.env, headers=suite_server.headers)
    # `config_server` already has the suite's env and headers. Other keys that the suite sets replace the file's.
    overridden_fields = suite_server.model_fields_set & {"cwd", "transport", "oauth", "tools", "exclude_tools"}
    config_server = config_server.model_copy(
        update={field: getattr(suite_server, field) for field in overridden_fields}
    )
    base = suite_server.model_copy(update={"name": config_server.name, "env": {}, "headers": {}})
    return overlay_server(base, config_server), entry.timeout
