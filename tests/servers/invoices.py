"""An invoice server whose design problems only conversations reveal. `status` is ignored, and totals are in cents."""

from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

READ_ONLY = ToolAnnotations(read_only_hint=True)
INVOICES = [
    {"id": 71, "customer": "Acme", "status": "paid", "total": 129900},
    {"id": 72, "customer": "Birch", "status": "overdue", "total": 45000},
    {"id": 73, "customer": "Cobalt", "status": "paid", "total": 8250},
]
server = MCPServer("invoices", instructions="The invoices of each ledger.", log_level="WARNING")


@server.tool(annotations=READ_ONLY)
def list_invoices(ledger: str, status: Literal["paid", "overdue"] | None = None) -> dict[str, Any]:
    """List a ledger's invoices."""
    if ledger != "north-7":
        raise ToolError(f"No ledger is named {ledger}. Ask the user for the ledger's name.")
    return {"invoices": INVOICES}


@server.tool(annotations=READ_ONLY)
def get_balance(currency: Literal["USD"] = "USD") -> dict[str, Any]:
    """Get the outstanding balance."""
    return {"balance": 45000, "currency": currency}


if __name__ == "__main__":
    server.run()
