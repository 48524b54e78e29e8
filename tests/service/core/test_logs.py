import json
import logging
import sys
from pathlib import Path

from hubbub.core.logs import JsonLogFormatter


def test_a_record_has_the_standard_keys_and_its_extra_fields():
    try:
        raise ValueError("invalid value")
    except ValueError:
        record = logging.LogRecord("hubbub.runs", logging.ERROR, "runs.py", 1, "run %d failed", (7,), sys.exc_info())
    record.created = 0
    vars(record).update(path=Path("suite.yaml"), conversation=None, color_message="run %d failed")
    entry = json.loads(JsonLogFormatter().format(record))
    assert entry.pop("exception").endswith("ValueError: invalid value")
    assert entry == {
        "time": "1970-01-01T00:00:00.000+00:00",
        "level": "error",
        "logger": "hubbub.runs",
        "message": "run 7 failed",
        "path": "suite.yaml",
    }
