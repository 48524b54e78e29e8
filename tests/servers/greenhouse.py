"""A stdio server whose tools return a stack trace for an unknown id if they are named on the command line."""

import json
import sys

READINGS = {"getHumidity": "61%", "getTemperature": "24 C", "getSoilType": "loam"}
SCHEMA = {"type": "object", "properties": {"bedId": {"type": "integer", "default": 7}}}
STACK_TRACE = "TypeError: bed is undefined\n    at findBed (/srv/greenhouse/beds.js:12:9)"


def call_tool(name, arguments):
    is_known = arguments.get("bedId", 7) == 7
    error_text = STACK_TRACE if name in sys.argv[1:] else "No bed has this bedId."
    return {"content": [{"type": "text", "text": READINGS[name] if is_known else error_text}], "isError": not is_known}


def handle_request(method, params):
    if method == "initialize":
        server_info = {"name": "greenhouse", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server_info}}
    if method == "tools/list":
        fields = {
            "description": "Reads a sensor by bedId.",
            "inputSchema": SCHEMA,
            "annotations": {"readOnlyHint": True},
        }
        return {"result": {"tools": [{"name": name, **fields} for name in READINGS]}}
    if method == "tools/call" and params["name"] in READINGS:
        return {"result": call_tool(params["name"], params.get("arguments") or {})}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            response = handle_request(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
