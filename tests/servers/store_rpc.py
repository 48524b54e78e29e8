"""An MCP server in raw JSON-RPC, over stdio or Streamable HTTP. An SDK would reject most of the injected faults."""

import asyncio
import inspect
import json
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

PROTOCOL_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
PYTHON_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


class ToolError(Exception):
    """Raised by a tool handler to return an error result."""


class RpcError(Exception):
    """Raised with a code and a message to return a JSON-RPC error."""


def build_text_result(text, **extra):
    return {"content": [{"type": "text", "text": text}], **extra}


def build_structured_result(data):
    """Returns a tool result with `data` as both JSON text and structuredContent."""
    return build_text_result(json.dumps(data), structuredContent=data)


def validate_value(name, value, schema):
    if type(value) is not PYTHON_TYPES[schema["type"]]:
        raise ToolError(f"'{name}' must be of type {schema['type']}.")
    if "items" in schema:
        for item in value:
            validate_value(f"{name}[]", item, schema["items"])
    if "enum" in schema and value not in schema["enum"]:
        raise ToolError(f"'{name}' must be one of {schema['enum']}.")
    if "maximum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
        raise ToolError(f"'{name}' must be from {schema['minimum']} to {schema['maximum']}.")
    if isinstance(value, str) and not value.strip():
        raise ToolError(f"'{name}' must not be blank.")


@dataclass
class Tool:
    definition: dict
    handler: Callable
    render_result: Callable = build_structured_result
    render_error: Callable = lambda message: build_text_result(message, isError=True)
    validates_arguments: bool = True

    @property
    def input_properties(self):
        return self.definition["inputSchema"].get("properties", {})

    def validate_arguments(self, arguments):
        for name in self.definition["inputSchema"].get("required", []):
            if name not in arguments:
                raise ToolError(f"'{name}' is required.")
        for name, value in arguments.items():
            if name not in self.input_properties:
                raise ToolError(f"Unknown argument '{name}'. Known: {list(self.input_properties)}.")
            validate_value(name, value, self.input_properties[name])

    async def call_tool(self, arguments):
        try:
            if self.validates_arguments:
                self.validate_arguments(arguments)
            data = self.handler(**arguments)
            return self.render_result(await data if inspect.isawaitable(data) else data)
        except ToolError as error:
            return self.render_error(str(error))


@dataclass
class Server:
    name: str
    instructions: str
    tools: dict = field(default_factory=dict)
    resources: dict = field(default_factory=dict)
    paginate_tools: Callable = lambda tools, cursor: {"tools": tools}
    dead_session_status: int = 404
    max_sessions: float = float("inf")
    sessions: set = field(default_factory=set)
    pending_requests: dict = field(default_factory=dict)
    client: dict = field(default_factory=dict)
    log_file: Any = None

    def tool(self, description, *, writes=False, output=None, **input_properties):
        """Returns a decorator that registers a function as a tool. Parameters without a default are required."""

        def register_tool(handler):
            required = [
                parameter.name
                for parameter in inspect.signature(handler).parameters.values()
                if parameter.default is parameter.empty
            ]
            schema = {
                "type": "object",
                "properties": input_properties,
                "required": required,
                "additionalProperties": False,
            }
            annotations = {"readOnlyHint": not writes, "destructiveHint": writes, "openWorldHint": False}
            definition = {
                "name": handler.__name__,
                "description": description,
                "inputSchema": schema,
                "annotations": annotations,
            }
            self.tools[handler.__name__] = Tool(
                {**definition, "outputSchema": output} if output else definition, handler
            )
            return handler

        return register_tool

    def send_message(self, **message):
        """Writes a JSON-RPC message to the stdio client."""
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    async def send_request(self, method, params):
        """Sends a request to the stdio client, and returns the complete response message."""
        request_id = uuid.uuid4().hex
        self.pending_requests[request_id] = asyncio.get_running_loop().create_future()
        self.send_message(id=request_id, method=method, params=params)
        return await self.pending_requests[request_id]

    def initialize(self, params):
        self.client = params
        requested_version = params.get("protocolVersion")
        return {
            "protocolVersion": requested_version if requested_version in PROTOCOL_VERSIONS else PROTOCOL_VERSIONS[-1],
            "capabilities": {"tools": {"listChanged": True}, **({"resources": {}} if self.resources else {})},
            "serverInfo": {"name": self.name, "version": "1.0.0"},
            "instructions": self.instructions,
        }

    async def call_tool(self, params):
        for tool in self.tools.values():
            if tool.definition["name"] == params.get("name"):
                return await tool.call_tool(params.get("arguments") or {})
        raise RpcError(-32602, f"Unknown tool: {params.get('name')}")

    async def dispatch_request(self, method, params):
        match method:
            case "initialize":
                return self.initialize(params)
            case "ping":
                return {}
            case "tools/list":
                return self.paginate_tools([tool.definition for tool in self.tools.values()], params.get("cursor"))
            case "tools/call":
                return await self.call_tool(params)
            case "resources/list":
                return {
                    "resources": [
                        {"uri": uri, "name": uri, "mimeType": resource["mimeType"]}
                        for uri, resource in self.resources.items()
                    ]
                }
            case "resources/read" if params.get("uri") in self.resources:
                return {"contents": [{"uri": params["uri"], **self.resources[params["uri"]]}]}
            case "resources/read":
                raise RpcError(-32002, f"Resource not found: {params.get('uri')}")
        raise RpcError(-32601, f"Method not found: {method}")

    async def handle_message(self, message):
        if self.log_file:
            print(json.dumps(message), file=self.log_file, flush=True)
        if "method" not in message:
            self.pending_requests.pop(message["id"]).set_result(message)
        if "method" not in message or "id" not in message:
            return None
        envelope = {"jsonrpc": "2.0", "id": message["id"]}
        try:
            return {**envelope, "result": await self.dispatch_request(message["method"], message.get("params") or {})}
        except RpcError as error:
            return {**envelope, "error": {"code": error.args[0], "message": error.args[1]}}

    async def serve_stdio(self):
        async def handle_line(line):
            if reply := await self.handle_message(json.loads(line)):
                self.send_message(**reply)

        reader, pending_tasks = asyncio.StreamReader(limit=2**26), set()
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        while line := await reader.readline():
            pending_tasks.add(task := asyncio.create_task(handle_line(line)))
            task.add_done_callback(pending_tasks.discard)
        await asyncio.sleep(0)

    async def handle_http_request(self, method, session_id, body):
        """Returns the HTTP status, the JSON body, and the id of a newly created session or None."""
        if session_id and session_id not in self.sessions:
            return self.dead_session_status, None, None
        if method == "DELETE":
            self.sessions.discard(session_id)
            return 200, None, None
        if method != "POST":
            return 405, None, None
        message, new_session_id = json.loads(body), None
        if message.get("method") == "initialize":
            if len(self.sessions) >= self.max_sessions:
                error = {"code": -32600, "message": "This server already has a client"}
                return 400, {"jsonrpc": "2.0", "id": message["id"], "error": error}, None
            self.sessions.add(new_session_id := uuid.uuid4().hex)
        reply = await self.handle_message(message)
        return 200 if reply else 202, reply, new_session_id

    async def serve_http(self, port):
        """Listens on loopback, and prints the bound port to stdout."""

        async def handle_connection(reader, writer):
            try:
                while True:
                    request_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                    headers = {
                        name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)
                    }
                    body = await reader.readexactly(int(headers.get("content-length", 0)))
                    if "origin" in headers:
                        writer.write(encode_http_response(403, None, None))
                        continue
                    writer.write(
                        encode_http_response(
                            *await self.handle_http_request(
                                request_line.split()[0], headers.get("mcp-session-id"), body
                            )
                        )
                    )
            except asyncio.IncompleteReadError, ConnectionError:
                writer.close()

        listener = await asyncio.start_server(handle_connection, "127.0.0.1", port, backlog=4096)
        print(listener.sockets[0].getsockname()[1], flush=True)
        await listener.serve_forever()


def encode_http_response(status, reply, session_id):
    body = json.dumps(reply).encode() if reply else b""
    head = f"HTTP/1.1 {status} -\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n"
    return (head + (f"mcp-session-id: {session_id}\r\n" if session_id else "") + "\r\n").encode() + body
