"""Builds the suite to run from a suite file, a server given separately, and overrides."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hubbub.core.errors import InvalidInputError
from hubbub.core.http import find_url_error
from hubbub.core.masking.secret_detection import find_secrets
from hubbub.core.settings import Settings
from hubbub.core.text import slugify_name
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.server_overlay import overlay_server
from hubbub.schemas.suite.suite import RoleModels, Suite
from hubbub.suite_files.client_configs import ClientConfig, load_config, select_entry
from hubbub.suite_files.client_configs.entry import ServerEntry
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.suite_files.loader import load_suite
from hubbub.suite_files.masking import add_secrets

log = logging.getLogger(__name__)

_DEFAULT_SUITE_NAMES = ("hubbub.yaml", "hubbub.yml")


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """What to test. At most one of `url`, `config_path` and `command` is set; with none, the suite names the server."""

    suite_path: Path | None = None
    url: str | None = None
    config_path: Path | None = None
    server_name: str | None = None
    """The entry to select from `config_path`."""
    other_server_names: list[str] = field(default_factory=list)
    """The entries of `config_path` to add to `other_servers`, or `all` for every other enabled one."""
    command: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    clients: list[str] | None = None
    model: str | None = None
    """Replaces the model of every role."""
    allow_writes: bool = False
    probe_writes: bool = False
    timeout_seconds: float | None = None


@dataclass(frozen=True)
class Target:
    suite: Suite
    needs_server_name: bool
    """The server was given by URL or command alone, so its handshake must name the server and the project."""


@dataclass(frozen=True)
class Prompt:
    """A request for user input. If it has `choices`, the answer may be the number of one, counted from 1."""

    question: str
    choices: tuple[str, ...] = ()
    is_secret: bool = False


type PromptCallback = Callable[[Prompt], str]


def resolve_target(options: TargetOptions, prompt_user: PromptCallback | None = None) -> Target:
    """Build and validate the suite that `options` describe. No server is started or contacted.

    `prompt_user` selects among the servers of a config file, and supplies its `${input:...}` values. Without it, a
    missing selection or value raises `InvalidInputError`.
    """
    server, timeout_seconds = _resolve_server(options, prompt_user)
    if server and not options.suite_path:
        suite = Suite(project=slugify_name(server.name), server=server, clients=["all"], timeout=timeout_seconds)
    else:
        suite = load_suite(_resolve_suite_path(options.suite_path), env=options.env, headers=options.headers)
        if server:
            suite.server = overlay_server(suite.server, server)
            suite.timeout = suite.timeout or timeout_seconds
    if options.other_server_names:
        suite.other_servers += _resolve_other_servers(options, server)
    if options.headers and not suite.server.url:
        raise InvalidInputError("--header is for a server with a URL; pass credentials to a command with --env")
    if options.env and options.url and not options.suite_path:
        raise InvalidInputError("--env is for a command or a config file; pass credentials to a URL with --header")
    secrets = (secret for key, value in options.env.items() for secret in find_secrets(key, value, assume_secret=True))
    add_secrets(suite.server, secrets)
    needs_server_name = not options.suite_path and bool(options.url or options.command)
    return Target(_apply_overrides(suite, options), needs_server_name)


def find_default_suite() -> Path | None:
    """Return hubbub.yaml or hubbub.yml, if the working directory has one."""
    return next((Path(name) for name in _DEFAULT_SUITE_NAMES if Path(name).exists()), None)


def _resolve_suite_path(path: Path | None) -> Path:
    if path and (str(path).startswith(("http:", "https:")) or path.suffix in (".py", ".js", ".mjs", ".ts", ".toml")):
        raise InvalidInputError("SUITE is a YAML file; name a server with --url URL, --config FILE or -- COMMAND")
    if path := path or find_default_suite():
        return path
    raise InvalidInputError(
        "there is no hubbub.yaml here; name a suite, or a server with --url URL, --config FILE or -- COMMAND"
    )


def _resolve_server(options: TargetOptions, prompt_user: PromptCallback | None) -> tuple[Server | None, float | None]:
    """Return the server that `options` give, if any, and the timeout in its config file."""
    sources = {"--url": options.url, "--config": options.config_path, "a command": options.command}
    source_names = [name for name, value in sources.items() if value]
    if len(source_names) > 1:
        raise InvalidInputError(f"give one target, not {' and '.join(source_names)}")
    if options.server_name and not options.config_path:
        raise InvalidInputError("--server requires --config: it selects one of that file's servers")
    if options.config_path:
        entry = _select_config_entry(load_config(options.config_path), options.server_name, prompt_user)
        for problem in entry.problems:
            log.warning("%s: %s: %s", options.config_path, entry.name, problem)
        inputs = _prompt_for_inputs(entry, options, prompt_user) if prompt_user else {}
        return entry.build_server(options.env | inputs, options.headers), entry.timeout
    if options.url is not None:
        if url_error := find_url_error(options.url):
            raise InvalidInputError(f"--url: {url_error}")
        return Server(url=options.url, headers=options.headers), None
    if options.command:
        return Server(command=options.command, env=options.env, cwd=str(Path.cwd())), None
    return None, None


def _resolve_other_servers(options: TargetOptions, tested: Server | None) -> list[Server]:
    """They get neither `options.env` nor `options.headers`, which may hold the tested server's credentials."""
    if not (options.config_path and tested):
        raise InvalidInputError("--other-servers requires --config: it selects among that file's servers")
    config, names = load_config(options.config_path), options.other_server_names
    if names == ["all"]:
        names = [entry.name for entry in config.entries if entry.enabled and entry.name != tested.name]
    elif tested.name in names:
        raise InvalidInputError(f"--other-servers names {tested.name}, which is the tested server")
    return [select_entry(config, name).build_server() for name in dict.fromkeys(names)]


def _select_config_entry(config: ClientConfig, name: str | None, prompt_user: PromptCallback | None) -> ServerEntry:
    enabled_entries = [entry for entry in config.entries if entry.enabled]
    if name is not None or len(enabled_entries) < 2 or prompt_user is None:
        return select_entry(config, name)
    answer = prompt_user(Prompt("Which server?", tuple(map(_describe_entry, enabled_entries)))).strip()
    names_by_number = {str(number): entry.name for number, entry in enumerate(enabled_entries, 1)}
    return select_entry(config, names_by_number.get(answer, answer))


def _describe_entry(entry: ServerEntry) -> str:
    masked_entry = entry.to_masked_json()
    return f"{entry.name}  {masked_entry['url'] or ' '.join(masked_entry['command'] or ())}"


def _prompt_for_inputs(entry: ServerEntry, options: TargetOptions, prompt_user: PromptCallback) -> dict[str, str]:
    """Prompt for each unset `${input:...}` variable of a VS Code config, as VS Code does."""
    variables = entry.find_unset_variables(options.env, options.headers)
    values = {}
    for name in dict.fromkeys(variable.name for variable in variables if variable.form == "${input:X}"):
        declaration = entry.scope.inputs.get(name, {})
        question = f"{declaration.get('description') or name}:"
        values[name] = prompt_user(Prompt(question, is_secret=bool(declaration.get("password"))))
    return values


def _apply_overrides(suite: Suite, options: TargetOptions) -> Suite:
    overrides: dict[str, Any] = {}
    if options.clients is not None:
        overrides["clients"] = options.clients
    if options.timeout_seconds is not None:
        overrides["timeout"] = options.timeout_seconds
    if options.model is not None:
        overrides |= {"model": options.model, "models": RoleModels()}
    elif not suite.model and not suite.models.assistant:
        overrides["model"] = Settings().model
    if options.allow_writes:
        suite.server.writes = "allow"
    if options.probe_writes:
        suite.server.probe_writes = "allow"
    try:
        suite = Suite.model_validate(dict(suite) | overrides)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InvalidInputError(f"--{first_error['loc'][0]}: {first_error['msg']}") from None
    select_profiles(suite)  # Raises for an unknown client name.
    return suite
