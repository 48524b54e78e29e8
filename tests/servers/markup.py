"""A server with HTML markup in all its text. A page that fails to escape it contains the element #planted."""

import asyncio
import json
import sys

from store_rpc import Server, ToolError, build_text_result

MARKUP = "\"'></pre></textarea></title></option></style><img id=planted src=x onerror=alert(1)>`<b id=planted>`{{7*7}}"

server = Server(MARKUP, MARKUP)


@server.tool(MARKUP, query={"type": "string", "description": MARKUP})
def look_up(query):
    print(MARKUP, file=sys.stderr, flush=True)
    if query == "nothing":
        raise ToolError(f'Traceback (most recent call last):\n  File "/srv/db.py", line 4, in one\nKeyError: {MARKUP}')
    return {"answer": f"Northline 2026-11-06 {MARKUP}"}


@server.tool(MARKUP)
def named(**arguments):
    return {"answer": MARKUP}


if __name__ == "__main__":
    server.tools["look_up"].render_result = lambda data: build_text_result(
        json.dumps(data), structuredContent={"ok": True}
    )
    server.tools[MARKUP] = tool = server.tools.pop("named")
    tool.definition["name"] = MARKUP
    tool.definition["inputSchema"]["properties"][MARKUP] = {"type": "string", "enum": [MARKUP], "description": MARKUP}
    asyncio.run(server.serve_stdio())
