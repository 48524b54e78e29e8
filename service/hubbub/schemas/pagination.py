"""The request and response models of paginated lists."""

from pydantic import BaseModel, Field


class PageRequest(BaseModel):
    cursor: str | None = Field(None, max_length=2000, description="The `next` of the previous page.")
    limit: int = Field(50, ge=1, le=500)


class Page[T](BaseModel):
    items: list[T]
    next: str | None = Field(description="The cursor of the next page, or null on the last.")
