"""Validation of the options that hold credentials or addresses, when they come from an API caller."""

from hubbub.core.errors import InvalidInputError
from hubbub.core.masking.masker import MASK
from hubbub.core.settings import Settings
from hubbub.projects.secrets import find_exposed_owner, mask_suite_part, restore_part_secrets
from hubbub.projects.server_validation import validate_server_update
from hubbub.schemas.suite.automation import mask_notification_url
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.suite_files.notification_urls import validate_notification_url


def validate_options_update(
    settings: Settings, server: Server | None, new: SuiteOptions, old: SuiteOptions
) -> SuiteOptions:
    """Returns `new` with its masked secrets restored from `old`, or raises InvalidInputError."""
    masked_old = mask_suite_part(server, old)
    for name, identity in new.identities.items():
        _check_identity_update(server, name, identity, masked_old.identities.get(name))
    for stage, hook in new.hooks.iter_hooks():
        if hook.url is None and hook not in masked_old.hooks.get_stage(stage):
            raise InvalidInputError(
                f"hooks.{stage}: a `command` cannot be set through the service; use a `url`, or have the operator "
                "add the hook to the server's entry in HUBBUB_SERVERS_FILE"
            )
    old_servers = {other.name: other for other in old.other_servers}
    masked_servers = {other.name: other for other in masked_old.other_servers}
    other_servers = [
        validate_server_update(settings, other, old_servers.get(other.name), masked_servers.get(other.name))
        for other in new.other_servers
    ]
    # Each other server has had its own secrets restored, and only if its address is unchanged.
    restored = restore_part_secrets(server, new.model_copy(update={"other_servers": []}), old)
    restored = restored.model_copy(update={"other_servers": other_servers})
    for url in restored.notify:
        if url not in old.notify:
            _check_notification_url(url)
    if owner := find_exposed_owner(server, new, restored, old):
        raise InvalidInputError(
            f"{owner} no longer has the secret that a {MASK} in the options refers to; remove that {MASK} too"
        )
    return restored


def adds_privileged_settings(new: SuiteOptions, old: SuiteOptions) -> bool:
    """Whether `new` has a setting that `old` lacks, and that would use the operator's logins, or bypass the address
    guard, in a trusted project.
    """
    old_hooks = [hook for _, hook in old.hooks.iter_hooks()]
    if any(hook.url and hook not in old_hooks for _, hook in new.hooks.iter_hooks()):
        return True
    old_addresses = [(other.url, other.oauth) for other in old.other_servers]
    return any(other.url and (other.url, other.oauth) not in old_addresses for other in new.other_servers) or any(
        identity.oauth and identity.oauth != (name in old.identities and old.identities[name].oauth)
        for name, identity in new.identities.items()
    )


def _check_notification_url(url: str) -> None:
    try:
        validate_notification_url(url, is_trusted=False)
    except InvalidInputError as error:
        raise InvalidInputError(f"notification URL {mask_notification_url(url)}: {error}") from None


def _check_identity_update(server: Server | None, name: str, new: Identity, masked_old: Identity | None) -> None:
    if new.env and new.env != (masked_old and masked_old.env):
        raise InvalidInputError(
            f"the `env` of identity {name!r} cannot be set through the service, because it affects a command"
        )
    old_oauth = masked_old.oauth if masked_old else None
    if not new.oauth or new.oauth == old_oauth:
        return
    if server and server.declared:
        raise InvalidInputError(f"identity {name!r} cannot have `oauth`: the operator sets it for a declared server")
    if new.oauth.client_secret == MASK and new.oauth.issuer != (old_oauth and old_oauth.issuer):
        raise InvalidInputError(f"identity {name!r} has a new oauth.issuer, so its client_secret must be entered again")
