"""Custom profiles, which extend another profile with overrides."""

from functools import reduce
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.model_introspection import get_child_type, get_field_types
from hubbub.core.text import format_suggestion
from hubbub.schemas.clients.facts import ClientFact
from hubbub.schemas.clients.fields import ProfileModel
from hubbub.schemas.clients.profile import ClientBehaviour, ClientProfile

_PATTERN_ERROR_MESSAGES = {
    "name": "use only lower-case letters, digits, - and _",
    "naming.template": "must contain {tool}",
    "result_template": "must contain {text}",
}


def extend_profile(base: ClientProfile, name: str, overrides: Json) -> ClientProfile:
    """Returns `base` with `overrides` applied. A nested model inherits omitted fields; other values are replaced."""
    title = overrides.get("title", base.title if base.name == name else name)
    for key in overrides:
        if key != "title" and key not in ClientBehaviour.model_fields:
            hint = format_suggestion(key, ["extends", "title", *ClientBehaviour.model_fields])
            raise InvalidInputError(f"unknown key {key!r}{hint or '; `hubbub clients spec` lists the keys'}")
    values = {key: _merge_value(getattr(base, key), value) for key, value in overrides.items() if key != "title"}
    facts = base.facts | {key: ClientFact(value, "custom") for key, value in values.items()}
    try:
        return ClientProfile.model_validate(dict(base) | values | {"name": name, "title": title, "facts": facts})
    except ValidationError as error:
        raise InvalidInputError("; ".join(map(_format_validation_error, error.errors()[:10]))) from None


def _merge_value(inherited: Any, override: Any) -> Any:
    if isinstance(inherited, ProfileModel) and isinstance(override, dict):
        return inherited.model_dump(mode="json", exclude_unset=True) | override
    return override


def _format_validation_error(details: ErrorDetails) -> str:
    location, error_type = details["loc"], details["type"]
    field_path, message = ".".join(map(str, location)), details["msg"].replace("Input should", "must")
    if error_type == "extra_forbidden":
        message = "unknown key" + format_suggestion(str(location[-1]), _list_keys_at(location[:-1]))
    elif error_type in ("model_type", "dict_type"):
        message = "must be a mapping" + (
            f" with keys among {', '.join(keys)}" if (keys := _list_keys_at(location)) else ""
        )
    elif error_type == "tuple_type":
        message = "must be a list"
    elif error_type == "missing":
        message = "is required"
    elif error_type == "string_pattern_mismatch":
        message = _PATTERN_ERROR_MESSAGES.get(field_path, message)
    return f"{field_path}: {message}"


def _list_keys_at(location: tuple[int | str, ...]) -> list[str]:
    expected: Any = ClientBehaviour
    return list(get_field_types(reduce(get_child_type, location, expected)))
