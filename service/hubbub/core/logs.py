"""Logging for the service and workers: JSON lines, or plain-text warnings when stderr is a terminal."""

import logging
import sys
from datetime import UTC, datetime
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter


class JsonLogFormatter(JsonFormatter):
    """Writes `time`, `level`, `logger`, `message`, `exception` and the `extra` fields that are not None."""

    def __init__(self) -> None:
        super().__init__(
            ["created", "levelname", "name", "message"],
            rename_fields={"created": "time", "levelname": "level", "name": "logger", "exc_info": "exception"},
            # uvicorn adds `color_message`, a copy of the message with terminal escapes.
            reserved_attrs=[*RESERVED_ATTRS, "color_message"],
        )

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data["time"] = datetime.fromtimestamp(log_data["time"], UTC).isoformat(timespec="milliseconds")
        log_data["level"] = log_data["level"].lower()
        return {key: value for key, value in log_data.items() if value is not None}


def configure_logging() -> None:
    """Installs the root handler. Libraries log at WARNING, because their INFO records hold URLs and so secrets."""
    handler = logging.StreamHandler()
    if not sys.stderr.isatty():
        handler.setFormatter(JsonLogFormatter())
        for package in ("hubbub", "hubbub_workers"):
            logging.getLogger(package).setLevel(logging.INFO)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], format="%(levelname)s %(message)s", force=True)
    logging.captureWarnings(True)
