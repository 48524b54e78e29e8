"""An HTTP MCP server with one locker for each tenant, which can be opened once. Its argument is the port.

POST /reset locks every locker, /fail answers 500 with the Authorization header, and other paths are only logged.
LOCKERS_LOG names a file that gets a JSON line for each start, tool call and POST to another path than /mcp.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NOTE_SCHEMA = {"type": "object", "properties": {"note": {"type": "string", "description": "A remark for the log."}}}
TOOLS = [
    {"name": "unlock_locker", "description": "Unlock the tenant's locker.", "inputSchema": NOTE_SCHEMA},
    {"name": "add_note", "description": "Attach a note to the locker.", "inputSchema": NOTE_SCHEMA},
    {
        "name": "get_locker",
        "description": "Get the state of the tenant's locker.",
        "inputSchema": NOTE_SCHEMA,
        "annotations": {"readOnlyHint": True},
    },
]
unlocked_tenants = set()


def log_event(event, **fields):
    with Path(os.environ["LOCKERS_LOG"]).open("a") as log:
        log.write(json.dumps({"event": event, "pid": os.getpid(), **fields}) + "\n")


def call_tool(name, arguments, tenant):
    log_event(name, tenant=tenant, note=arguments.get("note"))
    print(f"called {name}", file=sys.stderr, flush=True)
    if arguments.get("note") == "crash":
        os._exit(3)
    is_error = name == "unlock_locker" and tenant in unlocked_tenants
    if name == "unlock_locker":
        unlocked_tenants.add(tenant)
    text = "The locker is already unlocked." if is_error else json.dumps({"unlocked": tenant in unlocked_tenants})
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if "origin" in self.headers and "ALLOW_ANY_ORIGIN" not in os.environ:
            return self.send_json(403, None)
        if self.path == "/fail":
            return self.send_json(500, {"rejected": self.headers.get("authorization")})
        if self.path != "/mcp":
            log_event(self.path)
            if self.path == "/reset":
                unlocked_tenants.clear()
            return self.send_json(200, {})
        message = json.loads(body)
        if "id" not in message:
            return self.send_json(202, None)
        return self.send_json(200, {"jsonrpc": "2.0", "id": message["id"], **self.build_reply(message)})

    def do_GET(self):
        self.send_json(405, None)

    def build_reply(self, message):
        params = message.get("params", {})
        match message["method"]:
            case "initialize":
                info = {"name": "lockers", "version": "1"}
                return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": TOOLS}}
            case "tools/call" if isinstance(arguments := params.get("arguments", {}), dict):
                return {"result": call_tool(params["name"], arguments, self.headers.get("x-tenant"))}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def send_json(self, status, value):
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64
    http_server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), RequestHandler)
    log_event("start", variables=sorted(os.environ))
    print(http_server.server_port, os.environ.get("LOCKERS_TOKEN", ""), flush=True)
    http_server.serve_forever()
