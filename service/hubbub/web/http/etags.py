"""Revisions as HTTP entity tags."""

from typing import Annotated

from fastapi import Depends, Header, Response


async def _parse_if_match(if_match: Annotated[str | None, Header()] = None) -> str | None:
    # A proxy that compresses the response marks its ETag as weak.
    return None if if_match in (None, "*") else str(if_match).removeprefix("W/").strip('"')


ExpectedRevision = Annotated[str | None, Depends(_parse_if_match)]


def set_etag(response: Response, revision: str) -> None:
    response.headers["etag"] = f'"{revision}"'
