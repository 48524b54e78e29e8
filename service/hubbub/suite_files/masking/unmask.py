"""Restores the secrets in an edited copy of masked data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from hubbub.core.errors import InvalidInputError
from hubbub.core.masking.masker import MASK
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.masking.mask import (
    iter_setting_spans,
    list_credential_owners,
    mask_persona,
    mask_server,
    mask_suite,
)


def restore_secrets[Model: (Suite, Server, Persona)](new: Model, old: Model, masked: BaseModel | None = None) -> Model:
    """Returns `new`, an edit of the masked `old`, with its masked secrets restored.

    `masked` is the copy of `old` that was edited, if more than the secrets of `old` were masked in it.
    Raises InvalidInputError if a mask matches no stored secret, or if a restored secret would go to another server.
    """
    masked = masked or _mask_model(old)
    edited_data = new.model_dump()
    restored: Model = type(new).model_validate(_restore_value(edited_data, masked.model_dump(), old.model_dump()))
    if _get_server_address(restored) != _get_server_address(old) and restored.model_dump() != edited_data:
        raise InvalidInputError("the server's address changed, so its secrets must be entered again")
    for name, owner in list_credential_owners(restored) if isinstance(restored, Suite) else [(restored.name, restored)]:
        if any(MASK in value for value, _ in iter_setting_spans(owner)):
            raise InvalidInputError(f"{name} has a masked value ({MASK}) that matches no stored secret; enter it again")
    return restored


def _mask_model(model: Suite | Server | Persona) -> BaseModel:
    if isinstance(model, Suite):
        return mask_suite(model)
    return mask_server(model) if isinstance(model, Server) else mask_persona(model)


def _restore_value(new: Any, masked: Any, old: Any) -> Any:
    if new == masked:
        return old
    if isinstance(new, dict) and isinstance(masked, dict):
        return {
            key: _restore_value(item, masked[key], old[key]) if key in masked else item for key, item in new.items()
        }
    if isinstance(new, list) and isinstance(masked, list):
        return list(_restore_list_items(new, masked, old))
    return new


def _restore_list_items(new: list[Any], masked: list[Any], old: list[Any]) -> Iterator[Any]:
    """Matches items regardless of order: a persona by its name, and any other item by its masked value."""
    indexes_by_key: dict[str, list[int]] = {}
    for index, item in enumerate(masked):
        indexes_by_key.setdefault(_get_item_key(item), []).append(index)
    for item in new:
        if indexes := indexes_by_key.get(_get_item_key(item)):
            index = indexes.pop(0)
            yield _restore_value(item, masked[index], old[index])
        else:
            yield item


def _get_item_key(item: Any) -> str:
    return repr(item.get("name", item) if isinstance(item, dict) else item)


def _get_server_address(owner: Suite | Server | Persona) -> object:
    server = owner.server if isinstance(owner, Suite) else owner
    if isinstance(server, Persona):
        return None
    with suppress(ValueError):
        address = urlsplit(server.url or "")
        return address.scheme, address.hostname, address.port, server.declared, server.oauth and server.oauth.issuer
    return server.url
