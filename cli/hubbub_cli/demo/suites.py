"""The demo's suite, for each of the two transports that its server supports."""

import sys
from pathlib import Path

from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.loader import load_suite

_SUITE_PATH = Path(__file__).with_name("hubbub.yaml")


def load_stdio_suite(model: str) -> Suite:
    """Return the suite that starts one server process for each conversation."""
    suite = load_suite(_SUITE_PATH)
    suite.server.command = [sys.executable, str(_SUITE_PATH.with_name("board.py"))]
    suite.model = model
    return suite


def load_http_suite(url: str) -> Suite:
    """Return the suite for a server that is already listening at `url`."""
    suite = load_suite(_SUITE_PATH)
    # All conversations share this server, so probes may not write: they would complete the tasks that users ask about.
    suite.server = Server(name=suite.server.name, url=url, writes="allow")
    # The local model serves one call at a time, and each worker that executes a conversation loads its own copy.
    suite.concurrency = 1
    return suite
