"""The declarative base class, and column types that work on both SQLite and Postgres."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from pydantic import BaseModel
from sqlalchemy import JSON, DateTime, Dialect, Double, ForeignKey, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from hubbub import Json
from hubbub.core.text import sanitize_for_storage


class SafeText(TypeDecorator[str]):
    """Text with NUL and lone surrogates replaced. Postgres rejects the former, and both databases the latter."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and sanitize_for_storage(value)


class UtcDateTime(TypeDecorator[datetime]):
    """An aware datetime, stored as naive UTC in both databases because SQLite stores no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class EnumText[E: StrEnum](TypeDecorator[E]):
    """A `StrEnum` stored as its value in a plain text column, so that adding a member needs no migration."""

    impl = Text
    cache_ok = True

    def __init__(self, enum_class: type[E]) -> None:
        super().__init__()
        self.enum_class = enum_class

    def process_result_value(self, value: str | None, dialect: Dialect) -> E | None:
        return None if value is None else self.enum_class(value)


class ModelJson[M: BaseModel](TypeDecorator[M]):
    """A JSON column that holds one instance of the Pydantic `model`."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, model: type[M]) -> None:
        super().__init__()
        self.model = model

    def process_bind_param(self, value: M | None, dialect: Dialect) -> Json | None:
        return None if value is None else value.model_dump()

    def process_result_value(self, value: Json | None, dialect: Dialect) -> M | None:
        return None if value is None else self.model.model_validate(value)


class BaseRow(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: SafeText,
        float: Double,
        datetime: UtcDateTime,
        Json: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


def create_cascade_foreign_key(table: str, **options: Any) -> Mapped[Any]:
    """Returns a column that references the `id` of `table`, with ON DELETE CASCADE."""
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)
