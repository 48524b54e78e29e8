"""Lookup of the type that a Pydantic model expects at a field path."""

from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel


@cache
def get_union_members(annotation: Any) -> tuple[Any, ...]:
    """Flattens unions and strips `Annotated`. Any other type is its own single member."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return get_union_members(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return tuple(member_type for member in get_args(annotation) for member_type in get_union_members(member))
    return (annotation,)


@cache
def get_field_types(annotation: Any) -> dict[str, Any]:
    """Returns the field annotations, by name, of every model in the union `annotation`."""
    models = (
        member_type
        for member_type in get_union_members(annotation)
        if isinstance(member_type, type) and issubclass(member_type, BaseModel)
    )
    return {name: field.annotation for model in models for name, field in model.model_fields.items()}


def get_child_type(annotation: Any, key: str | int) -> Any:
    """Returns the type of the field, dictionary value or list item at `key`, or None if `annotation` has none."""
    if isinstance(key, str) and key in get_field_types(annotation):
        return get_field_types(annotation)[key]
    for member_type in get_union_members(annotation):
        if member_type is Any:
            return Any
        if get_origin(member_type) is (list if isinstance(key, int) else dict):
            return get_args(member_type)[-1]
    return None
