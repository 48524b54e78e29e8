"""Renders guests' ratings as CSV."""

import csv
import io

from fastapi import Response

from hubbub.db.database import Session
from hubbub.db.tables.links import LinkRow
from hubbub.links.ratings import GuestRating, iter_guest_ratings

COLUMNS = ("conversation", "started", "client", "task", "turn", "rating", "comment", "said", "answer")
MAX_CELL_CHARS = 32_000
"""Excel's limit is 32,767 characters."""


class CsvResponse(Response):
    media_type = "text/csv"


def render_ratings_csv(session: Session, link: LinkRow) -> CsvResponse:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    writer.writerows(map(_build_row, iter_guest_ratings(session, link)))
    # Without the byte order mark, Excel does not read UTF-8.
    headers = {"content-disposition": 'attachment; filename="ratings.csv"'}
    return CsvResponse(buffer.getvalue().encode("utf-8-sig", errors="replace"), headers=headers)


def _build_row(rating: GuestRating) -> list[str | int]:
    conversation, event = rating.conversation, rating.event
    return [
        _escape_cell(conversation.id),
        f"{conversation.created:%Y-%m-%d %H:%M:%S}",
        _escape_cell(conversation.client),
        _escape_cell(conversation.goal),
        event.turn,
        event.rating,
        *map(_escape_cell, (event.reason, rating.user_text, rating.assistant_text)),
    ]


def _escape_cell(cell: str) -> str:
    """Prefix an apostrophe unless `cell` begins with a letter, so that a spreadsheet does not parse it as a formula,
    number or date.
    """
    return (cell if not cell or cell[0].isalpha() else f"'{cell}")[:MAX_CELL_CHARS]
