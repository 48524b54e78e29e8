"""The built-in tools with which some clients let the model list and read a server's resources."""

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.clients.fields import ResourceTools
from hubbub_workers.mcp_client import McpConnection, RpcError, ServerFaultError


async def call_resource_tool(name: str, arguments: Json, tools: ResourceTools, connection: McpConnection) -> Json:
    """Sends the resource request for the built-in tool `name`, and returns the response as a tool result."""
    try:
        if name == tools.read:
            read_result = await connection.send_request("resources/read", {"uri": str(arguments.get("uri", ""))})
            contents = read_result["contents"] if isinstance(read_result.get("contents"), list) else []
            return {"content": [{"type": "resource", "resource": content} for content in contents]}
        list_result = await connection.send_request(
            "resources/list" if name == tools.list else "resources/templates/list", {}
        )
    except (RpcError, ServerFaultError) as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    entries = list_result.get("resources" if name == tools.list else "resourceTemplates", [])
    return {"content": [{"type": "text", "text": format_json(entries)}]}
