"""A team's task board, as an MCP server. Each comment marked FAULT is a mistake for Hubbub to find."""

import argparse
from pathlib import Path
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

APP_URI = "ui://task-board/board.html"
READ_ANNOTATIONS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITE_ANNOTATIONS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)

server = MCPServer("task-board", version="1.0.0", instructions="The team's task board.", log_level="WARNING")
tasks: dict[str, dict[str, Any]] = {
    task_id: {"id": task_id, "title": title, "owner": owner, "due": due, "done": done}
    for task_id, title, owner, due, done in (
        ("T-1", "Fix the login bug", "web", "Monday", False),
        ("T-2", "Write the release notes", "docs", "Tuesday", False),
        ("T-3", "Renew the certificate", "ops", "Friday", False),
        ("T-4", "Update the price list", "web", "last week", True),
    )
}


def build_result(text: str, data: dict[str, Any] | None = None) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=data)


@server.tool(title="List tasks", annotations=READ_ANNOTATIONS)
def list_tasks() -> CallToolResult:
    """List the open tasks."""
    open_tasks = [task for task in tasks.values() if not task["done"]]
    lines = [f"{task['id']}: {task['title']}, due {task['due']}" for task in open_tasks]
    # FAULT: the tasks are only in the text. Clients that prefer structured content show their model just the count.
    return build_result("\n".join(lines), {"count": len(open_tasks)})


@server.tool(title="Complete a task", annotations=WRITE_ANNOTATIONS)
def complete_task(task_id: Annotated[str, Field(description="Such as T-1.")]) -> CallToolResult:
    """Mark a task as done."""
    if task_id not in tasks:
        # FAULT: the failure is not marked with isError, so clients and models take it for a success.
        return build_result(f"Error: task {task_id} not found.")
    tasks[task_id]["done"] = True
    return build_result(f"{task_id} is now done: {tasks[task_id]['title']}.")


@server.tool(title="Show the board", annotations=READ_ANNOTATIONS, meta={"ui": {"resourceUri": APP_URI}})
def show_board(
    owner: Annotated[Literal["web", "docs", "ops"] | None, Field(description="Show only this team's tasks.")] = None,
) -> CallToolResult:
    """Show the board as an interactive view."""
    # FAULT: `owner` is never applied. Every result looks valid, so only a comparison of several calls shows it.
    return build_result(f"The board is shown, with {len(tasks)} tasks.", {"tasks": list(tasks.values())})


@server.resource(APP_URI, name="board", mime_type="text/html;profile=mcp-app")
def read_board_html() -> str:
    return Path(__file__).with_name("board.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve the demo's task board, over stdio unless a port is given.")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, help="serve Streamable HTTP at /mcp")
    args = parser.parse_args()
    if args.port is None:
        server.run()
    else:
        server.run("streamable-http", host=args.host, port=args.port)
