"""The model endpoint that one client process calls. It listens on loopback, and a responder supplies its replies."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from aiohttp import web

from hubbub.core.json_codec import encode_json
from hubbub_workers.llm.messages import WireFormatName, decode_provider_json
from hubbub_workers.llm.reply import BYTES_PER_TOKEN
from hubbub_workers.native.command_escapes import remove_command_escapes
from hubbub_workers.native.exchange import ClientRequest, Responder, WireFormat

MAX_REQUEST_BYTES = 64 * 2**20
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
# aiohttp logs each refused CONNECT, and each request that a killed client leaves incomplete.
_SILENT_LOGGER = logging.Logger("hubbub.native.gateway", logging.CRITICAL)


class ModelGateway:
    def __init__(self, wire_format: WireFormat, responder: Responder) -> None:
        self.url = ""
        self.key = secrets.token_hex(16)
        """The API key that the client must send. Other local processes do not have it."""
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Completes with the first exception of the responder or of a conversion."""
        self._wire_format, self._responder = wire_format, responder

    async def handle_request(self, request: web.BaseRequest) -> web.Response:
        keys = (request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS)
        if not any(key.isascii() and secrets.compare_digest(key, self.key) for key in keys):
            return _build_error_response(403, "The request does not have this gateway's API key.")
        data = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
        if request.path.endswith(("/count_tokens", ":countTokens")):
            token_count = len(data) // BYTES_PER_TOKEN
            return web.json_response({"input_tokens": token_count, "totalTokens": token_count})
        if request.method != "POST" or not self._wire_format.path_pattern.search(request.path):
            return _build_error_response(404, f"The gateway does not serve {request.method} {request.path}.")
        try:
            return await self._generate_response(request, data)
        except Exception as error:
            if not self.failure.done():
                self.failure.set_result(error)
            return _build_error_response(400, "The gateway could not answer the request.")

    async def _generate_response(self, request: web.BaseRequest, data: bytes) -> web.Response:
        wire_format = self._wire_format
        body = decode_provider_json(remove_command_escapes(data.decode(errors="replace")))
        headers = {name.lower(): value for name, value in request.headers.items() if name.lower() not in _KEY_HEADERS}
        reply = await self._responder(ClientRequest(wire_format, body, headers, wire_format.decode_request(body)))
        response = reply.provider_response or wire_format.encode_response(body, reply.build_completion())
        if body.get("stream") or request.path.endswith(":streamGenerateContent"):
            return web.Response(body=wire_format.encode_stream(response), content_type="text/event-stream")
        return web.Response(body=encode_json(response), content_type="application/json")


@asynccontextmanager
async def open_gateway(wire_format: WireFormatName, responder: Responder) -> AsyncIterator[ModelGateway]:
    """Serves `wire_format` on a port that the OS assigns."""
    # The first import of litellm takes seconds.
    registry = await asyncio.to_thread(import_module, "hubbub_workers.native.wire_formats.registry")
    gateway = ModelGateway(registry.WIRE_FORMATS[wire_format], responder)
    server = web.Server(gateway.handle_request, handler_cancellation=True, access_log=None, logger=_SILENT_LOGGER)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        gateway.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield gateway
    finally:
        await runner.cleanup()


def _build_error_response(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)
