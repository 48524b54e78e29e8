"""What Hubbub stores and shows."""

from typing import Any

Json = dict[str, Any]
