"""An in-process MCP server over HTTP that can be stopped and restarted on the same port."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hubbub.schemas.suite.server import Server

TOOL = {
    "name": "search_orders",
    "description": "Find the orders that match a query.",
    "inputSchema": {"type": "object", "properties": {"query": {"type": "string", "description": "Any text."}}},
    "annotations": {"readOnlyHint": True},
}
RESULTS = {
    "ping": {},
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "orders", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "ORD-1042 has shipped."}]},
}


class RestartableServer:
    """`intercept(message)` may return a (status, headers) pair, which replaces the normal response."""

    def __init__(self):
        self.intercept = lambda message: None
        self.sockets = set()
        self._port = 0
        self._listener = self._restart_timer = None
        self._lock = threading.RLock()
        self.start_listener()
        self.config = Server(name="orders", url=f"http://127.0.0.1:{self._port}/mcp")

    def start_listener(self):
        with self._lock:
            self._listener = _Listener(("127.0.0.1", self._port), _Handler)
            self._listener.owner, self._port = self, self._listener.server_port
            threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()

    def stop_listener(self, restart_after_seconds=None):
        with self._lock:
            if self._listener is None:
                return
            self._listener.shutdown()
            self._listener.server_close()
            self._listener = None
            while self.sockets:
                with suppress(OSError):
                    self.sockets.pop().shutdown(socket.SHUT_RDWR)
            if restart_after_seconds:
                self._restart_timer = threading.Timer(restart_after_seconds, self.start_listener)
                self._restart_timer.start()

    def close(self):
        if self._restart_timer:
            self._restart_timer.cancel()
            self._restart_timer.join()
        self.stop_listener()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def process_request(self, request, client_address):
        self.owner.sockets.add(request)
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        """Writing to a socket that `stop_listener` has shut down is expected."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "origin" in self.headers:
            self._write_response(403, {})
        elif response := self.server.owner.intercept(message):
            self._write_response(*response)
        elif "id" not in message:
            self._write_response(202, {})
        else:
            result = RESULTS.get(message["method"])
            if not isinstance(message.get("params", {}).get("arguments", {}).get("query", ""), str):
                result = {"content": [{"type": "text", "text": "query must be a string."}], "isError": True}
            reply = (
                {"result": result} if result is not None else {"error": {"code": -32601, "message": "Method not found"}}
            )
            body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode()
            self._write_response(200, {"content-type": "application/json"}, body)

    def _write_response(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
