"""A stdio server with one list tool. Its argument selects the behaviour: `sound`, `ignored-filter` or `empty`."""

import json
import sys

PLANTS = [{"id": index, "light": light} for index, light in enumerate(("sun", "shade", "sun"))]
TOOL = {
    "name": "list_plants",
    "description": "List the plants.",
    "inputSchema": {"type": "object", "properties": {"light": {"type": "string", "enum": ["sun", "shade"]}}},
    "annotations": {"readOnlyHint": True},
}


def call_tool(params):
    light = params["arguments"].get("light") if sys.argv[1] == "sound" else None
    plants = [plant for plant in PLANTS if light in (None, plant["light"]) and sys.argv[1] != "empty"]
    return {"content": [{"type": "text", "text": json.dumps(plants)}]}


HANDLERS = {
    "initialize": lambda _: {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "plants", "version": "1"},
    },
    "ping": lambda _: {},
    "tools/list": lambda _: {"tools": [TOOL]},
    "tools/call": call_tool,
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            handler = HANDLERS.get(request["method"])
            error = {"code": -32601, "message": "Method not found"}
            reply = {"result": handler(request.get("params"))} if handler else {"error": error}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
