"""Recognises credentials in a result's fields and in a server's settings."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from hubbub.core.masking.masker import MASK
from hubbub.core.masking.secret_detection import find_command_secret_spans, find_secrets
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.server import Server
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import read_payloads
from hubbub_workers.inspection.result_cache import cache_by_result
from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.text_records import parse_labelled_values

_MIN_CREDENTIAL_CHARS = 8
_MAX_TEXT_LINES = 200
_CREDENTIAL_NAME_PATTERN = re.compile(
    r"(?:\w+ )*(?:password|passwd|passphrase|secret|apikey|authorization|(?:api|secret|private|signing) key"
    r"|secret access key|(?:access|refresh|auth|api|bearer|session|bot|oauth|admin|service) token)(?: hash| digest)?"
)
_SETTING_NAME_WORDS = build_word_set("token pat cookie credential pass pwd")
_EXAMPLE_PATH_WORDS = build_word_set("example sample schema default template placeholder public publishable")
_PLACEHOLDER_PATTERN = re.compile(
    r"[*•…<>{}\[\] ]|\.\.\.|xxx|redact|hidden|masked|your|example|changeme|placeholder|dummy|://|^[$/]", re.IGNORECASE
)
_ISSUED_TOKEN_PATTERN = re.compile(
    r"(?:Bearer )?(?:(?:sk|rk|gh[pousr]|github_pat|glpat|xox[abp]|whsec|shpat)[-_](?=[\w-]*\d)[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]{20,})"
)
_URL_PASSWORD_PATTERN = re.compile(r"[a-z][a-z0-9+]{1,20}://[^\s/:@]{0,100}:([^\s/@]{4,100})@\S+")
_CREDENTIAL_START_PATTERN = re.compile(f"-----BEGIN|{_URL_PASSWORD_PATTERN.pattern}|{_ISSUED_TOKEN_PATTERN.pattern}")
_OPAQUE_VALUE_WORDS = build_word_set("cursor page next continuation sync id confirmation")


def find_credential_fields(call: ToolCallEvent) -> list[str]:
    """The names of the result's fields whose whole value is a credential. Text that only quotes one does not count."""
    arguments = str(call.arguments)
    return list(dict.fromkeys(name for name, value in _find_credentials(call) if value not in arguments))


@cache_by_result
def _find_credentials(call: ToolCallEvent) -> list[tuple[str, str]]:
    return [
        (keys[-1], value)
        for keys, value in _iter_fields(call)
        if isinstance(value, str) and _is_credential(keys, value)
    ]


def find_supplied_credentials(server: Server) -> dict[str, str]:
    """The name of the setting of each credential that `server` receives, by the credential.

    The masker also covers values that are only possibly secret, such as an account name. Those are omitted.
    """
    credentials = {}
    for name, value in (*server.env.items(), *server.headers.items(), ("url", server.url or "")):
        for secret in find_secrets(name, value):
            if secret != value or _is_credential_setting(name) or _ISSUED_TOKEN_PATTERN.fullmatch(secret):
                credentials[secret] = name
    command = server.command or []
    for index, spans in enumerate(find_command_secret_spans(command)):
        flag = command[index].partition("=")[0] if command[index].startswith("-") else command[index - 1]
        for start, end in spans:
            if _is_credential_setting(flag) or "://" in command[index][:start]:
                credentials[command[index][start:end]] = "command"
    return {secret: name for secret, name in credentials.items() if _is_distinctive(secret)}


def _iter_fields(call: ToolCallEvent) -> Iterator[tuple[list[str], Any]]:
    """Yield the object keys that lead to each value, and the value."""
    for payload in read_payloads(call):
        if isinstance(payload, str):
            # Fenced code is documentation, whose credentials are examples.
            lines = [] if "```" in payload else payload.splitlines()[:_MAX_TEXT_LINES]
            yield from (([label], value) for line in lines for label, value in parse_labelled_values([line]).items())
        else:
            leaves = (
                ([step for step in path if not step.startswith("#")], value) for path, value in get_leaves(payload)
            )
            yield from ((keys, value) for keys, value in leaves if keys)


def _is_credential(keys: list[str], value: str) -> bool:
    if not (_has_credential_name(keys[-1]) or _CREDENTIAL_START_PATTERN.match(value)):
        return False
    if MASK in value or len(value) > 5000 or any(contains_any_word(key, _EXAMPLE_PATH_WORDS) for key in keys):
        return False
    if value.startswith("-----BEGIN") and "PRIVATE KEY-----" in value:
        return True
    if match := _URL_PASSWORD_PATTERN.fullmatch(value):
        return not _PLACEHOLDER_PATTERN.search(match[1]) and match[1].lower() not in ("pass", "password", "secret")
    token = value.removeprefix("Bearer ").removeprefix("Basic ")
    is_hash = bool(re.match(r"\$(?:2[aby]|argon2\w*|scrypt|pbkdf2[\w-]*|\d)\$", token))
    if (_PLACEHOLDER_PATTERN.search(token) and not is_hash) or contains_any_word(keys[-1], _OPAQUE_VALUE_WORDS):
        return False
    if _ISSUED_TOKEN_PATTERN.fullmatch(value):
        return True
    # A word or an identifier, such as `required` or `GITHUB_TOKEN`, describes a credential and is not one.
    is_identifier = re.fullmatch(r"[A-Z0-9]+(?:_[A-Z0-9]+)+|[a-z_./-]+|[A-Z][a-z]+", token)
    return _has_credential_name(keys[-1]) and _is_distinctive(token) and not is_identifier


@lru_cache(1024)
def _has_credential_name(name: str) -> bool:
    return bool(_CREDENTIAL_NAME_PATTERN.fullmatch(" ".join(split_identifier(name))))


def _is_credential_setting(name: str) -> bool:
    return _has_credential_name(name) or contains_any_word(name, _SETTING_NAME_WORDS)


def _is_distinctive(secret: str) -> bool:
    """Whether `secret` is unlikely to occur in a result by chance."""
    return len(secret) >= (2 * _MIN_CREDENTIAL_CHARS if secret.isalpha() or secret.isdigit() else _MIN_CREDENTIAL_CHARS)
