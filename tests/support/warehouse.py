"""An HTTP MCP server in the test process whose tools and results a test can edit, and a model script that uses it.

Each read returns a new request id, timestamp and duration, and `create_shipment` returns a new id.
"""

import json
import random
import re
import threading
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.scripted_model import build_schema_instance, build_tool_call, get_response_schema

NOUNS = ("invoice", "pallet", "supplier", "carrier", "customer", "driver", "route", "depot", "refund", "contract")
READ_TOOLS = [f"get_{noun}" for noun in NOUNS]


def build_tool(name, description, properties, is_read_only=True):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    annotations = {"readOnlyHint": is_read_only}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": annotations}


def build_record(index):
    return {
        "id": 4100 + index,
        "owner_id": str(uuid.UUID(int=random.Random(index).getrandbits(128))),
        "reference": f"REF-{700 + index}",
        "status": "open",
        "amount": 120.5 + index,
        "due": "2001-03-15",
        "updated_at": "2001-02-01T09:30:00Z",
        "duration_ms": 215_000,
        "tags": ["north", "fragile"],
    }


class Warehouse:
    def __init__(self):
        self.url, self.calls, self._random, self._shipments = "", [], random.Random(0), set()
        self.reset_data()

    def reset_data(self):
        self.instructions = "Amounts are in euros."
        self.records = {name: build_record(index) for index, name in enumerate(READ_TOOLS)}
        self.tools = [build_tool(f"get_{noun}", f"Get the current {noun}.", {}) for noun in NOUNS]
        self.tools += [
            build_tool("create_shipment", "Create a shipment.", {}, is_read_only=False),
            build_tool("track_shipment", "Track a shipment.", {"shipment_id": {"type": "string"}}),
        ]

    def keep_tools(self, *names):
        """Removes the other tools, which shortens each run's check."""
        self.tools = [tool for tool in self.tools if tool["name"] in names]

    def generate_id(self):
        return str(uuid.UUID(int=self._random.getrandbits(128)))

    def call_tool(self, name, arguments):
        self.calls.append((name, arguments))
        if name == "create_shipment":
            self._shipments.add(shipment_id := self.generate_id())
            return {"id": shipment_id, "created_at": datetime.now(UTC).isoformat()}
        if name == "track_shipment":
            shipment_id = str(arguments.get("shipment_id"))
            return {"id": shipment_id, "status": "packed"} if shipment_id in self._shipments else None
        metadata = {"request_id": self.generate_id(), "took_ms": self._random.randint(10, 99) / 100}
        return self.records.get(name) and {**self.records[name], **metadata, "as_of": datetime.now(UTC).isoformat()}

    def build_reply(self, method, params):
        if method == "initialize":
            info = {"serverInfo": {"name": "warehouse", "version": "1"}, "instructions": self.instructions}
            return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **info}}
        if method in ("tools/list", "ping"):
            return {"result": {"tools": self.tools} if method == "tools/list" else {}}
        if method != "tools/call":
            return {"error": {"code": -32601, "message": "Method not found"}}
        record = self.call_tool(params.get("name"), params.get("arguments") or {})
        text = json.dumps(record) if record else "No record has that id. Create one first."
        return {"result": {"content": [{"type": "text", "text": text}], "isError": not record}}


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "origin" in self.headers or "id" not in message:
            return self.send_body(403 if "origin" in self.headers else 202)
        reply = self.server.warehouse.build_reply(message["method"], message.get("params") or {})
        return self.send_body(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode())

    def do_GET(self):
        self.send_body(405)

    def send_body(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def run_warehouse():
    with _HttpServer(("127.0.0.1", 0), _RequestHandler) as server:
        server.warehouse = warehouse = Warehouse()
        warehouse.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield warehouse
        server.shutdown()


def build_personas(tools=READ_TOOLS):
    return [{"name": "Clerk", "about": "Terse.", "goals": [{"want": f"Use {tool}"} for tool in tools]}]


def answer_request(body):
    """A `model.script`. The user names its goal's tool, and the assistant calls it and reports the status."""
    last_message = body["messages"][-1]
    if schema := get_response_schema(body):
        answer = build_schema_instance(schema)
        if goal := re.search(r"Your goal: (Use \w+)", body["messages"][0]["content"]):
            answer |= {"message": goal[1]} | ({"move": "done"} if "move" in answer else {})
        return answer | ({"arguments_json": '{"shipment_id": "none"}'} if "arguments_json" in answer else {})
    if last_message["role"] == "user":
        return build_tool_call(last_message["content"].removeprefix("Use "))
    record = json.loads(last_message["content"]) if last_message["content"].startswith("{") else {}
    if "created_at" in record:
        return build_tool_call("track_shipment", {"shipment_id": record["id"]})
    return f"Record {record.get('id')} is {record.get('status')}."
