"""A store's MCP server, without faults by default. --fault applies a function of store_faults or store_extras."""

import argparse
import asyncio
import inspect
from pathlib import Path

import store_extras
import store_faults
from store_tools import ORDERS, server

APP_URI = "ui://store/orders.html"
MODIFIERS = {
    name.replace("_", "-"): modifier
    for module in (store_faults, store_extras)
    for name, modifier in inspect.getmembers(module, inspect.isfunction)
    if modifier.__module__ == module.__name__ and not modifier.__code__.co_argcount
}


def add_app(html_path):
    @server.tool(
        "Show the store's orders to the user as an interactive board.",
        title={"type": "string", "description": "The board's heading."},
    )
    def show_orders(title=None):
        return {"orders": ORDERS[:3]}

    server.tools["show_orders"].definition["_meta"] = {"ui": {"resourceUri": APP_URI}}
    server.resources[APP_URI] = {"mimeType": "text/html;profile=mcp-app", "text": html_path.read_text()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", default=[], choices=MODIFIERS)
    parser.add_argument("--http", type=int, metavar="PORT", help="serve HTTP and print the port; 0 selects a free port")
    parser.add_argument("--log", type=Path, help="append each message from a client to this file")
    parser.add_argument("--app", type=Path, help="add show_orders, with this HTML file as its app")
    parser.add_argument("--tools", type=int, default=0, help="add this many read-only tools")
    args = parser.parse_args()
    server.log_file = args.log and args.log.open("a")
    store_extras.add_tools(args.tools)
    if args.app:
        add_app(args.app)
    for name in args.fault:
        MODIFIERS[name]()
    asyncio.run(server.serve_stdio() if args.http is None else server.serve_http(args.http))


if __name__ == "__main__":
    main()
