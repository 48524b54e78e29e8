"""The `start_receiver` fixture: webhook listeners on loopback. `receiver.bodies` has the JSON bodies received."""

import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

SECRET = "s3cr3t-t0ken"


@contextmanager
def run_receiver(*statuses, location=""):
    """Yields a listener that answers with `statuses` in order, and then with 200."""
    remaining_statuses = iter(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(next(remaining_statuses, 200))
            self.send_header("location", location)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.address = [], f"127.0.0.1:{server.server_port}"
        server.url = f"json://{server.address}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start_receiver():
    """Returns a function that starts a listener, with the arguments of `run_receiver`."""
    with ExitStack() as stack:
        yield lambda *statuses, **options: stack.enter_context(run_receiver(*statuses, **options))
