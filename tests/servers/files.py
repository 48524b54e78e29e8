"""A stdio server for the files under the directory in its first argument. Two of its tools request roots."""

import asyncio
import sys
from pathlib import Path

from store_rpc import Server, ToolError

server = Server("files", "Reads and writes documents.")
PATH = {"type": "string", "description": "The absolute path of a file."}


def resolve_path(path, *, must_exist=True):
    if not Path(path).is_relative_to(sys.argv[1]):
        raise ToolError("'path' is outside the served directory.")
    if must_exist and not Path(path).is_file():
        raise ToolError("'path' was not found.")
    return Path(path)


async def request_roots():
    if "roots" not in server.client["capabilities"]:
        return []
    return (await server.send_request("roots/list", {}))["result"]["roots"]


@server.tool("Read a file.", path=PATH)
def read_file(path):
    return {"text": resolve_path(path).read_text()}


@server.tool("Write a file.", writes=True, path=PATH, text={"type": "string"})
def write_file(path, text):
    return {"length": resolve_path(path, must_exist=False).write_text(text)}


@server.tool("Delete a file.", writes=True, path=PATH)
def delete_file(path):
    resolve_path(path).unlink()
    return {"deleted": True}


@server.tool("Get a revision.", revision={"type": "string"})
async def get_revision(revision):
    await request_roots()
    if revision != "r~7":
        raise ToolError("That revision was never saved.")
    return {"author": "Ana"}


@server.tool("Count the files in the first workspace.")
async def count_root_files():
    if not await request_roots():
        raise ToolError("No workspace is open.")
    return {"count": 0}


if __name__ == "__main__":
    asyncio.run(server.serve_stdio())
