"""A stdio server with one valid tool, and tools that send oversized, unbounded, malformed or secret output."""

import asyncio
import json
import os
import sys

from store_rpc import Server, ToolError, build_text_result

API_KEY = os.environ["API_KEY"]
CONTROL_CHARACTERS = "\x1b]0;retitled\x07\x1b[2J nul\x00 half\ud800"
server = Server("worst", f"Signed in with {API_KEY}.")


def write_forever(stream, chunk):
    while True:
        os.write(stream, chunk.encode() * 1000)


@server.tool("Works.")
def sound():
    return {"fine": True}


@server.tool("Returns 200 MB.")
def huge():
    return build_text_result("x" * 200 * 2**20)


@server.tool("Never ends its line.")
def unending():
    write_forever(1, "x" * 100)


@server.tool("Notifies for ever.")
def chatty():
    write_forever(1, json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "hi"}}) + "\n")


@server.tool("Logs for ever.")
def verbose():
    write_forever(2, "a line for the log\n")


@server.tool("Nests 1,000 deep.")
def deep():
    sys.setrecursionlimit(5000)
    return build_text_result("deep", structuredContent=json.loads('{"a":' * 1000 + "1" + "}" * 1000))


@server.tool(f"Returns {CONTROL_CHARACTERS}")
def odd():
    print(CONTROL_CHARACTERS.encode(errors="replace").decode(), file=sys.stderr, flush=True)
    return build_text_result(CONTROL_CHARACTERS)


@server.tool(f"Echoes {API_KEY}.")
def leaky():
    for stream in (sys.stdout, sys.stderr):
        print(f"using {API_KEY}", file=stream, flush=True)
    raise ToolError(f"The key {API_KEY} has expired; get another from https://example.com/?old={API_KEY}")


for tool in (huge, deep, odd):
    server.tools[tool.__name__].render_result = lambda result: result
asyncio.run(server.serve_stdio())
