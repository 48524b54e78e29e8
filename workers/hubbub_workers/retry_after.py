"""The HTTP `Retry-After` header."""

import math
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time


def parse_retry_after(value: str) -> float | None:
    """The delay in seconds, from a number of seconds or an HTTP date. None if `value` is neither."""
    with suppress(ValueError):
        return max(0.0, seconds) if math.isfinite(seconds := float(value)) else None
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time())
    return None
