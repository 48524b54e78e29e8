"""Keyset pagination: a page's cost is independent of its offset, and concurrent inserts do not shift pages."""

import base64
from collections.abc import Callable, Sequence
from datetime import datetime
from types import GenericAlias
from typing import Annotated, Any, cast

from pydantic import AwareDatetime, Field, TypeAdapter
from sqlalchemy import Select, literal, tuple_
from sqlalchemy.orm import InstrumentedAttribute

from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import encode_json
from hubbub.db.columns import UtcDateTime
from hubbub.db.database import Session
from hubbub.schemas.pagination import Page, PageRequest

_KEY_TYPES: dict[type, Any] = {
    int: Annotated[int, Field(ge=0, lt=2**31)],
    datetime: Annotated[AwareDatetime, Field(gt="1970-01-01T00:00:00Z", lt="9000-01-01T00:00:00Z")],
}


def paginate_query[T](
    session: Session,
    query: Select[Any],
    keys: Sequence[InstrumentedAttribute[Any]],
    paging: PageRequest,
    serialize: Callable[[Any], T],
    *,
    descending: bool = False,
) -> Page[T]:
    """Returns one page of `query`, which selects one table. The columns in `keys` must order its rows uniquely."""
    if paging.cursor:
        cursor_keys = tuple_(
            *(literal(value, key.type) for value, key in zip(_decode_cursor(paging.cursor, keys), keys, strict=True))
        )
        query = query.where(tuple_(*keys) < cursor_keys if descending else tuple_(*keys) > cursor_keys)
    query = query.order_by(*(key.desc() if descending else key for key in keys))
    rows = session.scalars(query.limit(paging.limit + 1)).all()
    cursor = None
    if len(rows) > paging.limit:
        last_keys = [getattr(rows[-2], key.key) for key in keys]
        cursor = base64.urlsafe_b64encode(encode_json(last_keys)).decode().rstrip("=")
    return Page(items=[serialize(row) for row in rows[: paging.limit]], next=cursor)


def paginate_list[T](items: Sequence[T], paging: PageRequest, key: Callable[[T], str]) -> Page[T]:
    """Returns one page of the sorted `items`. The cursor is the `key` of the previous page's last item."""
    keys = [key(item) for item in items]
    if paging.cursor and paging.cursor not in keys:
        raise InvalidInputError("cursor: the list has changed, or the value is not a `next` cursor of this list")
    start = keys.index(paging.cursor) + 1 if paging.cursor else 0
    end = start + paging.limit
    return Page(items=list(items[start:end]), next=keys[end - 1] if end < len(keys) else None)


def _decode_cursor(cursor: str, keys: Sequence[InstrumentedAttribute[Any]]) -> tuple[Any, ...]:
    types = (datetime if isinstance(key.type, UtcDateTime) else key.type.python_type for key in keys)
    adapter: TypeAdapter[tuple[Any, ...]] = TypeAdapter(
        cast(Any, GenericAlias(tuple, tuple(_KEY_TYPES.get(key_type, str) for key_type in types)))
    )
    try:
        return adapter.validate_json(base64.urlsafe_b64decode(cursor + "=="))
    except ValueError:
        raise InvalidInputError("cursor: the value is not a `next` cursor of this list") from None
