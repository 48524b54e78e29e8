"""The `${hubbub.*}` placeholders, whose values a worker supplies when a conversation runs."""

import re
from typing import Any, cast

from pydantic import BaseModel

PORT = "${hubbub.port}"
CONVERSATION_ID = "${hubbub.conversation_id}"
PLACEHOLDER_PATTERN = re.compile(r"\$\{hubbub\.[^{}]{0,100}\}")


def contains_placeholder(value: Any, placeholder: str) -> bool:
    """Whether a string in `value`, which may be a model, a dict or a list, contains `placeholder`."""
    if isinstance(value, BaseModel):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(contains_placeholder(item, placeholder) for item in value)
    return isinstance(value, str) and placeholder in value


def expand_placeholder[T](value: T, placeholder: str, replacement: str) -> T:
    """Returns a copy of `value` with `placeholder` replaced in every string. Names are identifiers, and are kept."""

    def expand_item(item: Any) -> Any:
        if isinstance(item, BaseModel):
            changes = {key: new for key, old in item if key != "name" and (new := expand_item(old)) != old}
            # A server keeps in a private attribute the credentials that an identity has overridden.
            private_values = expand_item(item.__pydantic_private__)
            if not changes and private_values == item.__pydantic_private__:
                return item
            expanded = item.model_copy(update=changes)
            for name, private_value in (private_values or {}).items():
                setattr(expanded, name, private_value)
            return expanded
        if isinstance(item, dict):
            return {key: expand_item(child) for key, child in item.items()}
        if isinstance(item, list):
            return [expand_item(child) for child in item]
        return item.replace(placeholder, replacement) if isinstance(item, str) else item

    return cast(T, expand_item(value))


def fill_with_sample_values(text: str) -> str:
    """Returns `text` with a valid value for each placeholder, so that a URL can be validated before it has any."""
    return text.replace(PORT, "1").replace(CONVERSATION_ID, "0")
