"""Decides whether a reply that was recorded on another day may depend on that day's date."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

_MONTH_STEMS = (
    "jan|ene|gen",
    "feb|f[eé]v",
    "m[aä]r|maart",
    "a[pbv]r",
    "ma[yi]|mag|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|ago|ao[uû]",
    "sep|set",
    "o[ck]t|ott|out",
    "nov",
    "d[eéi][cz]",
)
"""English, German, Dutch, French, Spanish, Portuguese and Italian."""
_MONTH = rf"(?:{'|'.join(_MONTH_STEMS)})[^\W\d]{{0,7}}"
_DATE_PATTERN = re.compile(
    r"(?<!\d)(?:(?P<iso>(\d{4})[-/](\d\d?)[-/](\d\d?))"
    r"|(?P<numeric>(\d\d?)(?:/(\d\d?)(?:/\d{2,4})?|[.-](\d\d?)[.-]\d{4}))"
    r"|(?P<cjk>(\d\d?) ?[月월] ?(\d\d?))"
    r"|(?P<epoch>[12]\d{9})(?:\d{3})?"
    rf"|(?P<day_first>(\d\d?)(?:st|nd|rd|th|er|\.)? (?:of |de )?({_MONTH})\b)"
    rf"|\b(?P<month_first>({_MONTH})\.? (\d\d?)))(?!\d)"
)
_CALENDAR_TERM_PATTERN = re.compile(
    r"\b(?:20\d\d(?:-w?\d\d|\d{4})?|q[1-4]|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|january|february|march|april|june|july|august|september|october|november|december)\b"
)
_CALENDAR_ARGUMENT_PATTERN = re.compile(r'(?:day|week|month|quarter|year|date)(?:s|_[a-z]+)?": ?"?\d+[",}\s]')
_RELATIVE_TIME_PATTERN = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|ago|overdue|past due|late|expired?|expires|upcoming|recent(?:ly)?|soon"
    r"|how (?:old|long)|(?:this|last|next|past) (?:\w+ )?(?:day|week|weekend|month|quarter|year|[a-z]{3,6}day)s?"
    r"|\d+ (?:day|week|month|year)s?|heute|morgen|gestern|vandaag|gisteren|aujourd|demain|hier|hoy|mañana|ayer|hoje"
    r"|amanhã|ontem|oggi|domani|ieri)\b|[今明昨][天日]"
)


class CalendarDate(NamedTuple):
    year: int | None
    month: int
    day: int

    def matches_date(self, other: CalendarDate | date) -> bool:
        has_same_year = None in (self.year, other.year) or self.year == other.year
        return has_same_year and (self.month, self.day) == (other.month, other.day)


def find_date_dependence(request: str, user_messages: str, reply: str, recorded: date, today: date) -> str | None:
    """Return why `reply` may not hold on `today`, or None if nothing suggests so.

    `request` is the whole request and `user_messages` its messages with the role `user`. No argument includes the
    sentence that states today's date, or a timestamp that the server generated during the conversation.
    """
    request, reply = request.casefold(), reply.casefold()
    request_dates = {each for candidates in _iter_dates(request) for each in candidates}
    reply_dates = list(_iter_dates(reply))
    for candidates in reply_dates:
        if not any(each.matches_date(known) for each in candidates for known in request_dates):
            return "the reply has a date that the request lacks"
    terms = _CALENDAR_TERM_PATTERN.findall(_DATE_PATTERN.sub(" ", reply))
    if _CALENDAR_ARGUMENT_PATTERN.search(reply) or any(term not in request for term in terms):
        return "the reply names a day or a period"
    if request_dates and _RELATIVE_TIME_PATTERN.search(f"{reply}\n{user_messages.casefold()}"):
        return "the conversation relates a date to today"
    first_day = min(recorded, today)
    days = [first_day + timedelta(offset) for offset in range(min(abs((today - recorded).days), 366) + 1)]
    if any(each.matches_date(day) for each in request_dates for day in days):
        return "the request has a date between the two runs"
    return None


def _iter_dates(text: str) -> Iterator[list[CalendarDate]]:
    """Yield the possible readings of each date in the case-folded `text`."""
    for match in _DATE_PATTERN.finditer(text):
        _, *fields = filter(None, match.groups())
        if match["iso"]:
            candidates = [CalendarDate(*map(int, fields))]
        elif match["epoch"]:
            time = datetime.fromtimestamp(int(match["epoch"]), UTC)
            candidates = [CalendarDate(time.year, time.month, time.day)]
        elif match["numeric"] or match["cjk"]:
            first, second = map(int, fields)
            candidates = [CalendarDate(None, first, second), CalendarDate(None, second, first)]
        else:
            day, name = fields if match["day_first"] else reversed(fields)
            month = next(number for number, stem in enumerate(_MONTH_STEMS, 1) if re.match(stem, name))
            candidates = [CalendarDate(None, month, int(day))]
        if valid := [each for each in candidates if 1 <= each.month <= 12 and 1 <= each.day <= 31]:
            yield valid
