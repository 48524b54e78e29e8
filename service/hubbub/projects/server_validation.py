"""Validation of server settings from API callers, who may neither run commands nor read stored secrets."""

from hubbub.core.errors import InvalidInputError
from hubbub.core.http import find_url_error
from hubbub.core.settings import Settings
from hubbub.core.text import format_suggestion
from hubbub.schemas.projects import ParsedServer
from hubbub.schemas.suite.placeholders import fill_with_sample_values
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.client_configs import load_config, parse_config
from hubbub.suite_files.client_configs.entry import ServerEntry
from hubbub.suite_files.masking import mask_server, restore_secrets

DECLARE_SERVER_HINT = (
    "the service starts only the commands that its operator has declared: have them add this server to the file "
    "that HUBBUB_SERVERS_FILE names, then give its name as `declared: NAME`"
)
_OPERATOR_ONLY_FIELDS = ("command", "start", "env", "cwd", "config")


def validate_server_update(
    settings: Settings, new: Server, old: Server | None, masked_old: Server | None = None
) -> Server:
    """Returns `new` with its masked secrets restored from `old`, or raises InvalidInputError.

    Operator-only fields are accepted only if they are unchanged. `masked_old` is `old` as the caller received it,
    and defaults to `old` with only its own secrets masked.
    """
    masked_old = masked_old or (mask_server(old) if old else None)
    if old and masked_old and new.declared == old.declared and new.url in (old.url, masked_old.url):
        _check_operator_only_fields(new, masked_old)
        return restore_secrets(new, old, masked_old)
    _check_operator_only_fields(new, None)
    if new.url is not None and (problem := find_url_error(fill_with_sample_values(new.url))):
        raise InvalidInputError(f"url: {problem}")
    if new.declared:
        _check_server_declared(settings, new.declared)
    try:
        return restore_secrets(new, new)
    except InvalidInputError:
        raise InvalidInputError(
            "the server has a new address, so its masked secrets (***) must be entered again"
        ) from None


def has_address_changed(new: Server, old: Server | None) -> bool:
    return old is not None and any(
        getattr(new, field) != getattr(old, field) for field in ("url", "declared", "command", "start")
    )


def list_declared_server_names(settings: Settings) -> list[str]:
    """Lists the enabled servers without resolving their variables, which only workers need."""
    entries = load_config(settings.servers_file.expanduser()).entries if settings.servers_file else []
    return sorted(entry.name for entry in entries if entry.enabled)


def parse_pasted_servers(text: str) -> list[ParsedServer]:
    return [_build_parsed_server(entry) for entry in parse_config(text).entries]


def _check_operator_only_fields(new: Server, masked_old: Server | None) -> None:
    for field in _OPERATOR_ONLY_FIELDS:
        if (getattr(new, field) or None) != ((masked_old and getattr(masked_old, field)) or None):
            raise InvalidInputError(f"`{field}` cannot be set through the service; {DECLARE_SERVER_HINT}")
    if (new.url is None or new.start) and new.roots and new.roots != (masked_old and masked_old.roots):
        raise InvalidInputError(
            "`roots` cannot be set for an operator's server, because they are paths on the operator's machine"
        )
    if new.declared and (new.headers or new.oauth or new.transport):
        raise InvalidInputError("the operator sets a declared server's headers, oauth and transport")


def _check_server_declared(settings: Settings, name: str) -> None:
    is_worker_only = settings.redis_url and not settings.servers_file
    if not is_worker_only and name not in (names := list_declared_server_names(settings)):
        raise InvalidInputError(
            f"the operator's HUBBUB_SERVERS_FILE declares no server {name!r}{format_suggestion(name, names)}"
        )


def _build_parsed_server(entry: ServerEntry) -> ParsedServer:
    server, problems = None, list(entry.problems)
    if entry.url is None or entry.start:
        problems.append(entry.unusable_reason or DECLARE_SERVER_HINT)
    else:
        try:
            server = entry.build_server()
        except InvalidInputError as error:
            problems.append(str(error))
    return ParsedServer(name=entry.name, transport=entry.transport, server=server, problems=problems)
