"""The keyword arguments of `check_server` and `run_swarm`, and their conversion to a target."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from pydantic import ConfigDict, TypeAdapter, with_config

from hubbub.core.errors import InvalidInputError
from hubbub.core.text import format_suggestion
from hubbub.schemas.suite.hooks import HookStage
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.suite_files.consistency import iter_unknown_identities
from hubbub_sdk.api.errors import convert_validation_error
from hubbub_sdk.api.functions import PythonHook, UserFunction
from hubbub_sdk.target import Target, TargetOptions, resolve_target

type PathArgument = str | Path

_FILE_ONLY_KEYS = {"server", "other_servers", "hooks"}
"""Their paths and config files are resolved by the suite loader."""


@with_config(ConfigDict(extra="forbid"))
class CheckOptions(TypedDict, total=False):
    """docs/python.md describes each key. None is the same as omitting it."""

    command: Sequence[PathArgument] | None
    url: str | None
    config: PathArgument | None
    server: str | None
    other_servers: Sequence[str] | None
    headers: Mapping[str, str] | None
    env: Mapping[str, str] | None
    clients: Sequence[str] | None
    probe_writes: bool
    timeout: float | None
    overrides: Mapping[str, Any] | None
    hooks: Mapping[HookStage, Sequence[PythonHook | UserFunction]] | None
    baseline: PathArgument | int | None
    service: str | None


@with_config(ConfigDict(extra="forbid"))
class SwarmOptions(CheckOptions, total=False):
    model: str | None
    allow_writes: bool
    goals: Sequence[str] | None
    personas: Sequence[str] | None
    failed: str | int | None
    finding: str | None
    incremental: PathArgument | int | None
    reply_cache: PathArgument | None
    state_checks: Mapping[str, UserFunction] | None


def validate_options(options: CheckOptions, options_type: type[CheckOptions]) -> SwarmOptions:
    """Return `options` with their values converted to the declared types."""
    known_names = options_type.__annotations__.keys()
    for name in options.keys() - known_names:
        raise TypeError(f"unexpected keyword argument {name!r}{format_suggestion(name, known_names)}")
    with convert_validation_error():
        return TypeAdapter(SwarmOptions).validate_python(options)


def build_target(suite: PathArgument | None, options: SwarmOptions) -> Target:
    config, clients, overrides = options.get("config"), options.get("clients"), options.get("overrides") or {}
    target = resolve_target(
        TargetOptions(
            suite_path=Path(suite) if suite else None,
            url=options.get("url"),
            config_path=Path(config) if config else None,
            server_name=options.get("server"),
            other_server_names=list(options.get("other_servers") or ()),
            command=[str(argument) for argument in options.get("command") or ()],
            headers=dict(options.get("headers") or {}),
            env=dict(options.get("env") or {}),
            clients=None if clients is None else list(clients),
            model=options.get("model"),
            allow_writes=options.get("allow_writes", False),
            probe_writes=options.get("probe_writes", False),
            timeout_seconds=options.get("timeout"),
        )
    )
    needs_server_name = target.needs_server_name and "project" not in overrides
    return replace(target, suite=_apply_overrides(target.suite, overrides), needs_server_name=needs_server_name)


def _apply_overrides(suite: Suite, overrides: Mapping[str, Any]) -> Suite:
    for key in sorted(_FILE_ONLY_KEYS & overrides.keys()):
        raise InvalidInputError(f"`overrides` cannot replace `{key}`; set it in the suite file")
    with convert_validation_error():
        suite = Suite.model_validate({**dict(suite), **overrides})
    for field_path, message in iter_unknown_identities(suite):
        raise InvalidInputError(f"`{'.'.join(map(str, field_path))}`: {message}")
    select_profiles(suite)  # Raises for an unknown client name.
    # State checks are added to the goals, which may be the caller's own objects.
    return suite.model_copy(deep=True)
