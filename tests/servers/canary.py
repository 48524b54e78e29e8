"""A server with "canary" in all its text, except the names of two tools. It echoes API_KEY in several encodings."""

import asyncio
import base64
import html
import os
import sys

from store_rpc import Server, ToolError

server = Server("canary-server-name", "canary-instructions")


@server.tool("canary-description", query={"type": "string", "description": "canary-parameter"})
def search_orders(query):
    print("canary-stderr", file=sys.stderr, flush=True)
    key = os.environ["API_KEY"]
    encoded_keys = [base64.b64encode(f"{prefix}{key}".encode()).decode() for prefix in ("", ":", "u:")]
    return {"canary-key": "canary-result", "echo": [html.escape(key), *encoded_keys]}


@server.tool("canary-description")
def get_invoice():
    raise ToolError(
        'Traceback (most recent call last):\n  File "/srv/canary.py", line 4, in one\nKeyError: canary-error'
    )


@server.tool("canary-description")
def list_nothing():
    return {}


if __name__ == "__main__":
    print("canary-stdout", flush=True)
    server.tools["canary tool name"] = tool = server.tools.pop("list_nothing")
    tool.definition["name"] = "canary tool name"
    asyncio.run(server.serve_stdio())
