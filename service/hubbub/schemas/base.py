"""Base classes and constrained string types for the schemas."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, TypeAdapter

from hubbub import Json

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
LongText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
Slug = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]


class StrictModel(BaseModel):
    """Rejects unknown keys, so that a misspelled setting is never ignored."""

    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


class StoredDataclass:
    """Base of the dataclasses that are stored as JSON. A field's Pydantic alias is its stored key."""

    def to_stored_json(self) -> Json:
        stored: Json = _get_type_adapter(type(self)).dump_python(self, by_alias=True)
        return stored

    @classmethod
    def from_stored_json(cls, stored: Json) -> Self:
        instance: Self = _get_type_adapter(cls).validate_python(stored)
        return instance


_get_type_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
