"""A server on the official SDK, which supports every protocol version. As a script, it serves stdio."""

import asyncio
from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from pydantic import Field


def build_server():
    server = MCPServer("on-sdk", instructions="Add things.", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context) -> str:
        return ctx.headers["mcp-param-region"]

    @server.tool()
    def greet(ctx: Context) -> str | InputRequiredResult:
        if ctx.input_responses:
            return f"{ctx.request_state}, {ctx.input_responses['who'].content['name']}"
        form_schema = {"type": "object", "properties": {"name": {"type": "string"}}}
        elicitation_request = ElicitRequest(
            params=ElicitRequestFormParams(message="Who?", requested_schema=form_schema)
        )
        return InputRequiredResult(input_requests={"who": elicitation_request}, request_state="Hello")

    @server.tool()
    async def grow(ctx: Context) -> None:
        if ctx.protocol_version == "2026-07-28":
            await ctx.notify_tools_changed()
        else:
            await ctx.session.send_tool_list_changed()

    cancelled = asyncio.Event()

    @server.tool()
    async def hang() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    @server.tool()
    async def await_cancellation() -> None:
        await cancelled.wait()

    return server


if __name__ == "__main__":
    build_server().run()
