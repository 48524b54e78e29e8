"""Looks up a native client by name."""

import re
from dataclasses import replace

from hubbub.core.errors import InvalidInputError
from hubbub.suite_files.clients.native import get_profile_name
from hubbub_workers.native.clients import claude_code, codex, copilot_cli, gemini_cli, opencode
from hubbub_workers.native.clients.base import NativeClient

_VERSION_PATTERN = re.compile(r"\d+\.\d+\.\d+(-[A-Za-z0-9.-]+)?")
NATIVE_CLIENTS = {
    module.CLIENT.name: module.CLIENT for module in (claude_code, codex, copilot_cli, gemini_cli, opencode)
}


def get_native_client(name: str) -> NativeClient:
    """`name` may have the `native/` prefix."""
    client: NativeClient | None = NATIVE_CLIENTS.get(get_profile_name(name.lower()))
    if client is None:
        raise InvalidInputError(f"no native client is named {name!r}; there are {', '.join(NATIVE_CLIENTS)}")
    return client


def select_native_clients(names: list[str]) -> list[NativeClient]:
    """Returns the clients that `names` lists, with `all` expanded. `NAME@VERSION` replaces the pinned release."""
    if not names:
        raise InvalidInputError(f"name the native clients: {', '.join(NATIVE_CLIENTS)} or all")
    return list(NATIVE_CLIENTS.values()) if "all" in names else [_select_release(name) for name in names]


def _select_release(specifier: str) -> NativeClient:
    name, separator, version = specifier.partition("@")
    client = get_native_client(name)
    if separator and not _VERSION_PATTERN.fullmatch(version):
        raise InvalidInputError(f"{specifier!r} must name an exact version, as in {client.name}@{client.version}")
    return replace(client, version=version or client.version)
