"""Finds a suite's secrets, and creates masked copies of its parts."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from hubbub.core.masking.masker import MASK, SecretMasker
from hubbub.core.masking.secret_detection import TextSpan, find_command_secret_spans, find_secret_spans
from hubbub.schemas.suite.automation import mask_notification_url
from hubbub.schemas.suite.hooks import HOOK_STAGES, Hook, Hooks
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite

_UNMASKED_FIELDS = frozenset({"project", "name", "tool", "clients", "identity", "schedule", "notify"})

type CredentialOwner = Server | Persona | Identity | Hook


def create_suite_masker(suite: Suite) -> SecretMasker:
    return SecretMasker(secret for _, owner in list_credential_owners(suite) for secret in iter_secrets(owner))


def list_credential_owners(suite: Suite) -> list[tuple[str, CredentialOwner]]:
    """Returns each part of `suite` that has credentials, with its name."""
    return [
        *((server.name, server) for server in (suite.server, *suite.other_servers)),
        *((persona.name, persona) for persona in suite.personas),
        *suite.identities.items(),
        *((f"a {stage} hook", hook) for stage, hook in suite.hooks.iter_hooks()),
    ]


def iter_secrets(owner: CredentialOwner) -> Iterator[str]:
    """Yields each secret of `owner`, including its URL-decoded and Basic authentication forms."""
    for value, spans in iter_setting_spans(owner):
        for start, end in spans:
            yield from (value[start:end], unquote(value[start:end]))
    for name, value in owner.headers.items():
        if name.lower() == "cookie":
            yield from (text for pair in value.split(";") if len(text := pair.partition("=")[2]) >= 8)
        elif value.lower().startswith("basic "):
            with suppress(ValueError):
                yield base64.b64decode(value[6:]).decode().partition(":")[2]
    if isinstance(owner, Server):
        yield from owner.secrets
    if isinstance(owner, Server | Hook) and (userinfo := re.match(r"\w+://([^/:]*:[^/]*)@", owner.url or "")):
        yield base64.b64encode(unquote(userinfo[1]).encode(errors="replace")).decode()
    if isinstance(owner, Server | Identity) and owner.oauth and owner.oauth.client_secret:
        yield owner.oauth.client_secret


def add_secrets(server: Server, secrets: Iterable[str]) -> None:
    """Adds to `server.secrets` values that are secret because of their source, which the settings do not record."""
    server.secrets = list(dict.fromkeys([*server.secrets, *secrets]))


def mask_suite(suite: Suite) -> Suite:
    masked = {
        "server": _mask_server_credentials(suite.server),
        "other_servers": [_mask_server_credentials(server) for server in suite.other_servers],
        "hooks": _mask_hooks(suite.hooks),
        "notify": list(map(mask_notification_url, suite.notify)),
        "personas": [_mask_credentials(persona) for persona in suite.personas],
        "identities": {name: _mask_credentials(identity) for name, identity in suite.identities.items()},
    }
    return _mask_recursively(suite.model_copy(update=masked), create_suite_masker(suite))  # type: ignore[no-any-return]


def mask_server(server: Server) -> Server:
    return _mask_recursively(_mask_server_credentials(server), SecretMasker(iter_secrets(server)))  # type: ignore[no-any-return]


def mask_persona(persona: Persona) -> Persona:
    return _mask_recursively(_mask_credentials(persona), SecretMasker(iter_secrets(persona)))  # type: ignore[no-any-return]


def mask_command(command: Sequence[str]) -> list[str]:
    return [
        _mask_spans(argument, spans)
        for argument, spans in zip(command, find_command_secret_spans(command), strict=True)
    ]


def mask_value(name: str, value: str, *, assume_secret: bool = False) -> str:
    return _mask_spans(value, find_secret_spans(name, value, assume_secret=assume_secret))


def iter_setting_spans(owner: CredentialOwner) -> Iterator[tuple[str, list[TextSpan]]]:
    """Yields each setting value of `owner` that may hold secrets, with the spans of those secrets."""
    yield from ((value, find_secret_spans(name, value)) for name, value in owner.env.items())
    yield from ((value, find_secret_spans(name, value, assume_secret=True)) for name, value in owner.headers.items())
    if isinstance(owner, Server | Hook):
        command = owner.command or (isinstance(owner, Server) and owner.start) or ()
        yield from zip(command, find_command_secret_spans(command), strict=True)
        if owner.url:
            yield owner.url, find_secret_spans("url", owner.url)
    if isinstance(owner, Server | Identity) and owner.oauth and owner.oauth.client_secret:
        yield owner.oauth.client_secret, []


def _mask_spans(value: str, spans: list[TextSpan]) -> str:
    parts, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [value[position:start], MASK]
        position = max(position, end)
    return "".join(parts) + value[position:]


def _mask_credentials[Credentialed: (Server, Persona, Identity, Hook)](owner: Credentialed) -> Credentialed:
    env = {name: mask_value(name, value) for name, value in owner.env.items()}
    headers = {name: mask_value(name, value, assume_secret=True) for name, value in owner.headers.items()}
    masked: dict[str, object] = {"env": env, "headers": headers}
    if isinstance(owner, Server | Identity) and owner.oauth and owner.oauth.client_secret:
        masked["oauth"] = owner.oauth.model_copy(update={"client_secret": MASK})
    return owner.model_copy(update=masked)


def _mask_server_credentials(server: Server) -> Server:
    masked = _mask_credentials(server)
    masked.command = server.command and mask_command(server.command)
    masked.start = server.start and mask_command(server.start)
    masked.url = server.url and mask_value("url", server.url)
    masked.secrets = [MASK] * len(server.secrets)
    return masked


def _mask_hooks(hooks: Hooks) -> Hooks:
    def mask_hook(hook: Hook) -> Hook:
        masked = _mask_credentials(hook)
        masked.command = hook.command and mask_command(hook.command)
        masked.url = hook.url and mask_value("url", hook.url)
        return masked

    return hooks.model_copy(update={stage: list(map(mask_hook, hooks.get_stage(stage))) for stage in HOOK_STAGES})


def _mask_recursively(value: Any, mask: SecretMasker) -> Any:
    if isinstance(value, BaseModel):
        changed = {
            key: new
            for key, old in value
            if key not in _UNMASKED_FIELDS and (new := _mask_recursively(old, mask)) != old
        }
        return value.model_copy(update=changed)
    if isinstance(value, dict):
        return {key: _mask_recursively(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_recursively(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
