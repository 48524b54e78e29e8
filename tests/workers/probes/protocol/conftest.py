"""The `museum` fixture: a sound in-process HTTP server with resources and prompts, which a test makes faulty."""

import json

import pytest
from aiohttp import web

from hubbub.schemas.suite.server import Server
from tests.servers import store_rpc
from tests.support.checks import run_check
from tests.workers.mcp_client.servers import serve_handler

GUIDE_URI = "museum://guides/Night%20tour"


def read_resource(params):
    if params["uri"] not in (GUIDE_URI, "museum://rooms/41"):
        raise store_rpc.RpcError(-32002, "Resource not found")
    return {"contents": [{"uri": params["uri"], "text": "Start at the atrium."}]}


def get_prompt(params):
    if params["arguments"].get("era", "baroque") != "baroque":
        raise store_rpc.RpcError(-32602, "era must be baroque")
    return {"messages": [{"role": "user", "content": {"type": "text", "text": "Plan a visit."}}]}


class MuseumServer(store_rpc.Server):
    def __init__(self):
        super().__init__("museum", "A museum's collection.")
        self.capabilities = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "completions": {}}
        prompts = [{"name": "planVisit"}, {"name": "describeEra", "arguments": [{"name": "era", "required": True}]}]
        templates = [{"uriTemplate": "museum://rooms/{roomNumber}", "name": "room"}]
        completions = {"era": ["baroque"], "roomNumber": ["41"]}
        self.handlers = {
            "resources/list": lambda _: {"resources": [{"uri": GUIDE_URI, "name": "guide"}]},
            "resources/templates/list": lambda _: {"resourceTemplates": templates},
            "resources/read": read_resource,
            "resources/subscribe": lambda _: {},
            "resources/unsubscribe": lambda _: {},
            "prompts/list": lambda _: {"prompts": prompts},
            "prompts/get": get_prompt,
            "completion/complete": lambda params: {"completion": {"values": completions[params["argument"]["name"]]}},
        }
        self.intercept_request = lambda request, message: (
            web.Response(status=403) if "origin" in request.headers else None
        )
        self.response_headers = {}
        self.build_notifications = lambda message: []
        self.tool("Count the exhibits.")(count_exhibits)

    def initialize(self, params):
        return super().initialize(params) | {"capabilities": self.capabilities}

    async def dispatch_request(self, method, params):
        return (
            self.handlers[method](params) if method in self.handlers else await super().dispatch_request(method, params)
        )

    async def handle_request(self, request):
        body = await request.read()
        message = json.loads(body or "{}")
        if (response := self.intercept_request(request, message)) is not None:
            return response
        status, reply, session_id = await self.handle_http_request(
            request.method, request.headers.get("mcp-session-id"), body
        )
        headers = self.response_headers | ({"mcp-session-id": session_id} if session_id else {})
        if not reply:
            return web.Response(status=status, headers=headers)
        messages = [*({"jsonrpc": "2.0", **each} for each in self.build_notifications(message)), reply]
        text = "".join(f"data: {json.dumps(each)}\n\n" for each in messages)
        return web.Response(text=text, content_type="text/event-stream", headers=headers)

    async def find_problems(self, clients=("spec",), **server_fields):
        """Checks the server, and returns the (kind, key, severity) of each error and warning."""
        self.recorder = await run_check(Server(url=self.url, **server_fields), clients=list(clients))
        return {(each.kind, each.key, each.severity) for each in self.recorder.detections if each.severity != "note"}

    def get_note_data(self, topic):
        return [event.data for event in self.recorder.traces[0].events if getattr(event, "topic", None) == topic]


def count_exhibits():
    return {"exhibitCount": 212}


@pytest.fixture
async def museum():
    server = MuseumServer()
    async with serve_handler(server.handle_request) as server.url:
        yield server
