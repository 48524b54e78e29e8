"""Servers for these tests. Those on HTTP run in the test's own loop."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hubbub.schemas.suite.server import Server
from tests.servers.sdk_server import build_server
from tests.support.servers import SERVERS_DIRECTORY


def build_unruly_server(*arguments, **fields):
    return Server(command=[sys.executable, "-S", str(SERVERS_DIRECTORY / "unruly.py"), *arguments], **fields)


@asynccontextmanager
async def run_sdk_server(transport):
    if transport == "stdio":
        yield Server(command=[sys.executable, str(SERVERS_DIRECTORY / "sdk_server.py")])
        return
    app, path = (
        (build_server().sse_app(), "sse") if transport == "sse" else (build_server().streamable_http_app(), "mcp")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, ws="none"))
        server.capture_signals = nullcontext
        server_task = asyncio.create_task(server.serve([listener]))
        try:
            yield Server(url=f"http://127.0.0.1:{listener.getsockname()[1]}/{path}")
        finally:
            server.should_exit = True
            await server_task


@asynccontextmanager
async def serve_handler(handler, **options):
    """Serves the aiohttp `handler`, and yields its URL."""
    server = RawTestServer(handler)
    await server.start_server(**options)
    try:
        yield str(server.make_url("/mcp"))
    finally:
        await server.close()


async def handle_mcp_request(request, **headers):
    """A minimal MCP server. A tool call returns the request's headers."""
    if request.method != "POST":
        return web.Response(status=405)
    message = await request.json()
    if "id" not in message:
        return web.Response(status=202)
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "plain"}},
        "tools/list": {"tools": [{"name": "headers", "inputSchema": {"type": "object"}}]},
        "tools/call": {name.lower(): value for name, value in request.headers.items()},
    }
    if message["method"] not in results:
        return web.Response(status=400, text="Bad Request")
    reply = {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}
    return web.json_response(reply, headers=headers)


def create_call_handler(handler, **headers):
    """Serves a valid MCP server that delegates tool calls to `handler(request, request_id)`."""

    async def handle(request):
        if request.method == "POST" and (message := await request.json()).get("method") == "tools/call":
            return await handler(request, message["id"])
        return await handle_mcp_request(request, **headers)

    return serve_handler(handle)


async def start_event_stream(request):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    return response


async def call_tool(connection, tool, **arguments):
    return await connection.call_tool(tool, arguments, origin="fixed")


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
