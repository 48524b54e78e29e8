"""A server with a tool for each app in a JSON file: {tool: {html, csp, mimeType, uri, meta, data}}."""

import asyncio
import json
import sys
from pathlib import Path

from store_rpc import Server

server = Server("apps", "Shows things.")


@server.tool("Mark the order as paid.", writes=True)
def pay():
    return {"paid": True}


def register_app(name, app):
    def get_app_data():
        return app.get("data", {"orders": ["Rain jacket", "Boots"]})

    get_app_data.__name__, uri = name, f"ui://apps/{name}.html"
    server.tool("Show the orders.")(get_app_data)
    server.tools[name].definition["_meta"] = app.get("meta") or {"ui": {"resourceUri": app.get("uri", uri)}}
    mime_type = app.get("mimeType", "text/html;profile=mcp-app")
    server.resources[uri] = {"mimeType": mime_type, "text": app["html"], "_meta": {"ui": {"csp": app.get("csp", {})}}}


if __name__ == "__main__":
    for entry in json.loads(Path(sys.argv[1]).read_text()).items():
        register_app(*entry)
    asyncio.run(server.serve_stdio())
