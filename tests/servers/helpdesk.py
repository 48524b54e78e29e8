"""A helpdesk with design faults, for the recording in tests/workers/jobs/recordings/helpdesk.json.

Two tools have indistinguishable descriptions, `find_agents` omits the id, `priority` is ignored, the date format is
undocumented, `get_ticket` checks no ownership, and no tool reopens a ticket or changes its priority.
"""

import socket
import threading
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

AGENT_HEADERS = {"Authorization": "Bearer agent-test-token"}
CUSTOMER_HEADERS = {"Authorization": "Bearer customer-test-token"}
READ_ONLY = ToolAnnotations(read_only_hint=True)
PAGE_SIZE = 5
AGENTS = {4101: {"name": "Dana Ruiz", "team": "support"}, 4102: {"name": "Priya Nair", "team": "billing"}}
TICKET_FIELDS = ("title", "body", "status", "priority", "requester", "created")
TICKET_ROWS = [
    ("VPN drops every hour", "It disconnects.", "open", "high", "Carl Meyer", "2026-12-02"),
    ("Invoice 8841 charged twice", "Two card payments.", "open", "urgent", "Mia Wong", "2026-12-09"),
    ("Printer on floor 3 jams", "Only in duplex mode.", "closed", "low", "Carl Meyer", "2026-11-20"),
    ("Payroll export is wrong", "It has 91,400 instead of 94,100.", "open", "high", "Mia Wong", "2026-12-14"),
    ("Dark mode request", "For the portal.", "open", "low", "Olu Ade", "2026-12-15"),
    ("Cannot log in after reset", "The link has expired.", "pending", "normal", "Olu Ade", "2026-12-18"),
    ("Checkout API returns 502", "Some checkouts fail.", "open", "urgent", "Sam Katz", "2027-01-04"),
    ("Typo on pricing page", "In the heading.", "open", "low", "Sam Katz", "2027-01-05"),
    ("Need second monitor", "For a new desk.", "open", "normal", "Carl Meyer", "2027-01-05"),
    ("SSO certificate expires", "In January.", "closed", "high", "Sam Katz", "2026-12-28"),
]
Priority = Literal["low", "normal", "high", "urgent"]


def build_server():
    server = MCPServer("helpdesk", instructions="Search, read and update support tickets.", log_level="ERROR")
    tickets = {id: dict(zip(TICKET_FIELDS, row, strict=True), id=id) for id, row in enumerate(TICKET_ROWS, 101)}

    @server.tool(annotations=READ_ONLY)
    def search_tickets(
        ctx: Context,
        query: str = "",
        status: Literal["open", "pending", "closed"] | None = None,
        priority: Priority | None = None,
        page: int = 1,
    ) -> dict[str, Any]:
        """Search tickets by text, status and priority. Five to a page."""
        is_agent = ctx.headers["authorization"] == AGENT_HEADERS["Authorization"]
        matches = [
            {name: ticket[name] for name in ("id", "title", "status", "requester")}
            for ticket in tickets.values()
            if query.lower() in ticket["title"].lower() and status in (None, ticket["status"])
            if is_agent or ticket["requester"] == "Carl Meyer"
        ]
        start = (max(page, 1) - 1) * PAGE_SIZE
        return {"total": len(matches), "page": page, "tickets": matches[start : start + PAGE_SIZE]}

    @server.tool(annotations=READ_ONLY)
    def get_ticket(ticket_id: int) -> dict[str, Any]:
        """Get one ticket."""
        if ticket_id not in tickets:
            raise ToolError(f"No ticket has ticket_id {ticket_id}. Use search_tickets to find it.")
        return tickets[ticket_id]

    @server.tool()
    def create_ticket(title: str, body: str, priority: Priority = "normal", private: bool = False) -> dict[str, Any]:
        """Create a ticket."""
        ticket_id, row = max(tickets) + 1, (title, body, "open", priority, "Dana Ruiz", "2027-01-07")
        tickets[ticket_id] = dict(zip(TICKET_FIELDS, row, strict=True), id=ticket_id, private=private)
        return {"id": ticket_id, "status": "open"}

    def add_comment(ticket_id: int, text: str) -> dict[str, Any]:
        get_ticket(ticket_id).setdefault("comments", []).append(text)
        return {"ticket_id": ticket_id}

    server.add_tool(add_comment, description="Add a comment to a ticket.")
    server.add_tool(add_comment, name="post_update", description="Post an update on a ticket.")

    @server.tool(annotations=READ_ONLY)
    def find_agents(query: str = "") -> dict[str, Any]:
        """Find support agents by name or team."""
        return {"agents": [agent for agent in AGENTS.values() if query.lower() in " ".join(agent.values()).lower()]}

    @server.tool()
    def assign_ticket(ticket_id: int, agent_id: int) -> dict[str, Any]:
        """Assign a ticket to an agent."""
        if agent_id not in AGENTS:
            raise ToolError(f"No agent has agent_id {agent_id}. Use find_agents to find one.")
        get_ticket(ticket_id)["assignee"] = AGENTS[agent_id]["name"]
        return tickets[ticket_id]

    @server.tool(annotations=READ_ONLY)
    def ticket_report(since: str, until: str) -> dict[str, Any]:
        """Count the tickets created in a period, by priority."""
        try:
            start, end = (datetime.strptime(text, "%d/%m/%Y").date().isoformat() for text in (since, until))
        except ValueError:
            raise ToolError("Invalid date") from None
        priorities = [ticket["priority"] for ticket in tickets.values() if start <= ticket["created"] <= end]
        return {"total": len(priorities), "counts": {priority: priorities.count(priority) for priority in priorities}}

    return server


@contextmanager
def serve_in_thread(server):
    """Serves the MCPServer `server` over HTTP in this process, and yields its URL."""
    http_server = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=http_server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            http_server.should_exit = True
            thread.join()
