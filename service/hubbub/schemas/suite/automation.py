"""The types of a suite's `schedule` and `notify`."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, StringConstraints

MAX_NOTIFICATION_URLS = 10
_MASKED_URL_PATTERN = re.compile(r"\w+://\*\*\*[0-9a-f]*")


def compute_next_time(schedule: str, after: datetime) -> datetime:
    """Returns the first time later than `after` that matches the cron expression `schedule` in UTC."""
    return next(CronSim(schedule, after.astimezone(UTC)))


def is_url_masked(url: str) -> bool:
    return _MASKED_URL_PATTERN.fullmatch(url) is not None


def mask_notification_url(url: str) -> str:
    """Keeps only the scheme, since any other part may be a token. A short digest tells two URLs apart."""
    if is_url_masked(url):
        return url
    return f"{url.partition('://')[0]}://***{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:4]}"


def _validate_schedule(schedule: str) -> str:
    # CronSim also accepts a field for seconds.
    if (field_count := len(schedule.split())) != 5:
        raise ValueError(f'a cron expression has 5 fields, such as "0 3 * * *" for 03:00 UTC; this has {field_count}')
    try:
        compute_next_time(schedule, datetime(2000, 1, 1, tzinfo=UTC))
    except CronSimError as error:
        raise ValueError(f"invalid cron expression: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("this cron expression matches no date") from None
    return schedule


def _validate_notification_url(url: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]{1,32}://.*", url):
        raise ValueError("must be an Apprise URL, such as slack://TOKEN/CHANNEL or json://HOST/PATH")
    return url


CronExpression = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200), AfterValidator(_validate_schedule)
]
NotificationUrl = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=4000), AfterValidator(_validate_notification_url)
]
