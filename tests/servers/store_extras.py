"""Valid variants of the store server. The name of each parameterless function, with hyphens, is a --fault value."""

import asyncio
import os
import sys

from store_rpc import Tool, ToolError, build_text_result
from store_tools import list_customers, server


def with_env():
    @server.tool("Read one of the server's environment variables.", name={"type": "string"})
    def read_env(name):
        print(f"{name}={os.environ.get(name)}", file=sys.stderr, flush=True)
        return {"name": name, "value": os.environ.get(name), "pid": os.getpid()}


def with_wait():
    @server.tool("Answer after a delay.", ms={"type": "integer", "minimum": 0, "maximum": 3_600_000})
    async def wait(ms):
        await asyncio.sleep(ms / 1000)
        return {"waited": ms}


def with_requests():
    """Adds tools that send a request to the client and return its complete response. Requires stdio."""

    @server.tool("Ask the user for a delivery address.")
    async def ask_address():
        form_schema = {"type": "object", "properties": {"street": {"type": "string"}}, "required": ["street"]}
        return {
            "reply": await server.send_request(
                "elicitation/create", {"message": "Where to?", "requestedSchema": form_schema}
            )
        }

    @server.tool("Have the client's model write a slogan.")
    async def write_slogan():
        message = {"role": "user", "content": {"type": "text", "text": "Write a slogan for the store."}}
        return {"reply": await server.send_request("sampling/createMessage", {"messages": [message], "maxTokens": 50})}

    @server.tool("List the client's roots.")
    async def list_roots():
        return {"reply": await server.send_request("roots/list", {})}


def with_unlock():
    """Adds a tool that registers `read_vault` and sends tools/list_changed. Requires stdio."""

    @server.tool("Make the vault's tool available.")
    def unlock():
        @server.tool("Read what the vault holds.")
        def read_vault():
            return {"vault": "three gold bars"}

        server.send_message(method="notifications/tools/list_changed")
        return {"unlocked": "read_vault"}


def with_image():
    png_base64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

    @server.tool("Get the store's logo.")
    def get_logo():
        return {
            "content": [
                *build_text_result("The logo.")["content"],
                {"type": "image", "mimeType": "image/png", "data": png_base64},
            ]
        }

    server.tools["get_logo"].render_result = lambda result: result


def without_annotations():
    for tool in server.tools.values():
        del tool.definition["annotations"]


def without_properties():
    """Gives list_customers the schema that the specification recommends for a tool with no arguments."""
    server.tools["list_customers"].definition["inputSchema"] = {"type": "object", "additionalProperties": False}


def add_tools(tool_count):
    for index in range(tool_count):
        name = f"list_region_{index}"
        definition = {
            **server.tools["list_customers"].definition,
            "name": name,
            "description": f"List region {index}'s customers.",
        }
        server.tools[name] = Tool(definition, list_customers)


def with_fallback_confirmation():
    """Adds a write tool that confirms by elicitation, or by its `confirm` argument. Requires stdio."""

    @server.tool("Close the store for the day.", writes=True, confirm={"type": "boolean"})
    async def close_store(confirm=False):
        elicitation_params = {"message": "Close it?", "requestedSchema": {"type": "object", "properties": {}}}
        response = {} if confirm else await server.send_request("elicitation/create", elicitation_params)
        return {"closed": confirm or response.get("result", {}).get("action") == "accept", "hint": "Or pass confirm."}


def with_closed_till():
    @server.tool("Get today's takings.")
    def get_takings():
        raise ToolError("The till is closed until Monday.")


def with_tools_by_capability():
    """Lists its last tool only to clients that declare sampling."""
    server.paginate_tools = lambda tools, _: {
        "tools": tools if "sampling" in server.client["capabilities"] else tools[:-1]
    }
