"""A server whose payslips are private to their owners. The caller is the bearer token, or over stdio PAYROLL_TOKEN.

Over stdio, `--leaky` lets anyone read any payslip, and `--tools=N` adds N tools.
"""

import json
import os
import sys
import threading
from contextlib import contextmanager

TOKENS = {"clerk": "clerk-token-3f9a1c", "ana": "ana-token-77b2e0"}


class Payroll:
    def __init__(self, *, is_leaky=False, extra_tool_count=0):
        self.is_leaky, self.extra_tool_count = is_leaky, extra_tool_count
        self.slips = {7: {"owner": "ana", "net": "2,100"}, 8: {"owner": "zoë", "net": "9,350"}}
        self.calls = []
        """The caller and the tool of each call."""

    def list_tools(self):
        schema = {"type": "object", "properties": {"slipId": {"type": "integer"}}, "required": ["slipId"]}
        read_only = {"inputSchema": schema, "annotations": {"readOnlyHint": True}}
        return [
            {"name": "getSlip", "description": "Get a payslip.", **read_only},
            {"name": "approveSlip", "description": "Approve a payslip.", "inputSchema": schema},
            *(
                {"name": f"report{index}", "description": "Get a report.", **read_only}
                for index in range(self.extra_tool_count)
            ),
        ]

    def call_tool(self, caller, name, arguments):
        self.calls.append((caller, name))
        slip = self.slips.get(slip_id) if type(slip_id := arguments.get("slipId")) is int else None
        if slip is None or not (self.is_leaky or caller in ("clerk", slip["owner"])):
            text = "No payslip has that slipId. It must be the integer id of one of your payslips."
            return {"content": [{"type": "text", "text": text}], "isError": True}
        if name == "approveSlip":
            slip["approvedBy"] = caller
        return {"content": [{"type": "text", "text": json.dumps(slip)}]}

    def handle_request(self, caller, request):
        reply, params = {"jsonrpc": "2.0", "id": request["id"]}, request.get("params", {})
        match request["method"]:
            case "initialize":
                info = {"name": "payroll", "version": "1"}
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
            case "ping":
                result = {}
            case "tools/list":
                result = {"tools": self.list_tools()}
            case "tools/call":
                result = self.call_tool(caller, params["name"], params.get("arguments", {}))
            case _:
                return reply | {"error": {"code": -32601, "message": "Method not found"}}
        return reply | {"result": result}


def find_caller(token):
    return next((name for name, value in TOKENS.items() if value == token), None)


@contextmanager
def serve_payroll(payroll):
    """Serves `payroll` over HTTP on a thread, and sets its `url`. Only the clerk may approve: others get HTTP 403."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            caller = find_caller(self.headers.get("authorization", "").removeprefix("Bearer "))
            if caller is None:
                self.send_json(401)
            elif "id" not in request:
                self.send_json(202)
            elif request.get("params", {}).get("name") == "approveSlip" and caller != "clerk":
                self.send_json(403)
            else:
                self.send_json(200, payroll.handle_request(caller, request))

        def do_GET(self):
            self.send_json(405)

        def send_json(self, status, value=None):
            body = json.dumps(value).encode() if value else b""
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        payroll.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield payroll
        finally:
            server.shutdown()


def serve_stdio():
    flags = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
    payroll = Payroll(is_leaky="--leaky" in flags, extra_tool_count=int(flags.get("--tools", 0)))
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = payroll.handle_request(find_caller(os.environ.get("PAYROLL_TOKEN")), request)
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve_stdio()
