"""Faults observed in real servers. Each function injects one, and its name, with hyphens, is the --fault value."""

import asyncio
import json
import os
import sys

from store_rpc import ToolError, build_text_result
from store_tools import ORDERS, cancel_order, find_order, list_orders, search_orders, server, track_parcel

tools = server.tools


def missing_variable():
    sys.exit("STORE_API_KEY is not set")


def banner_on_stdout():
    print("store server v1.0.0 running on stdio", flush=True)


def byte_order_mark():
    sys.stdout.buffer.write(b"\xef\xbb\xbf")


def crash_on_accents():
    tools["search_orders"].handler = lambda query: search_orders(query) if query.isascii() else os._exit(1)


def crash_on_list_orders():
    tools["list_orders"].handler = lambda **_: os._exit(1)


def hang_on_unknown_id():
    known_ids = [order["id"] for order in ORDERS]
    tools["track_parcel"].handler = lambda order_id: (
        track_parcel(order_id) if order_id in known_ids else asyncio.sleep(3600)
    )


def every_tool_hangs():
    for tool in tools.values():
        tool.handler = lambda **_: asyncio.sleep(3600)


def endless_cursor():
    server.paginate_tools = lambda definitions, cursor: {"tools": definitions, "nextCursor": "1"}


def dead_connection_gets_400():
    server.dead_session_status = 400


def content_is_a_string():
    tools["list_customers"].render_result = lambda data: {"content": json.dumps(data)}


def boolean_exclusive_minimum():
    tools["list_orders"].input_properties["limit"]["exclusiveMinimum"] = False


def array_without_items():
    del tools["list_products"].input_properties["tags"]["items"]


def dotted_name():
    tools["track_parcel"].definition["name"] = "orders.track"


def paged_tool_list():
    server.paginate_tools = lambda definitions, cursor: (
        {"tools": definitions[4:]} if cursor else {"tools": definitions[:4], "nextCursor": "4"}
    )


def long_description():
    tools["search_orders"].definition["description"] += "".join(
        f" The prefix f{index}: narrows the search to field number {index}." for index in range(340)
    )


def answer_only_in_text():
    tools["track_parcel"].render_result = lambda data: build_text_result(
        json.dumps(data), structuredContent={"ok": True}
    )


def answer_only_structured():
    tools["list_orders"].render_result = lambda data: build_text_result("Here are the orders.", structuredContent=data)


def large_result():
    rows = [{"name": f"Product number {index}", "stock": index, "aisle": "north wall"} for index in range(380)]
    tools["list_products"].handler = lambda tags=(): {"products": rows}


def no_structured_content():
    tools["get_order"].render_result = lambda data: build_text_result(json.dumps(data))


def total_as_string():
    tools["get_order"].handler = lambda order_id: {**find_order(order_id), "total": "49.50"}


def error_without_flag():
    tools["track_parcel"].render_error = lambda message: build_text_result(
        json.dumps({"success": False, "error": message})
    )


def missing_argument_looks_empty():
    tools["search_orders"].validates_arguments = False
    tools["search_orders"].handler = lambda query=None, **_: (
        search_orders(query) if isinstance(query, str) else {"orders": []}
    )


def optional_is_required():
    def handle_call(status=None, limit=20):
        if status is None:
            raise ToolError("'status' is required.")
        return list_orders(status, limit)

    tools["list_orders"].handler = handle_call


def bare_error():
    tools["get_order"].render_error = lambda message: build_text_result("Error", isError=True)


def stack_trace():
    traceback_prefix = 'Traceback (most recent call last):\n  File "/srv/store/db.py", line 41, in one\nKeyError: '
    tools["get_order"].render_error = lambda message: build_text_result(traceback_prefix + message, isError=True)


def read_only_tool_writes():
    def handle_call(order_id):
        find_order(order_id)["status"] = "cancelled"
        return track_parcel(order_id)

    tools["track_parcel"].handler = handle_call


def confirms_only_by_elicitation():
    async def handle_call(order_id):
        find_order(order_id)
        form_schema = {"type": "object", "properties": {"sure": {"type": "boolean"}}}
        if "error" in await server.send_request(
            "elicitation/create", {"message": "Cancel it?", "requestedSchema": form_schema}
        ):
            raise ToolError("The user declined to cancel this order.")
        return cancel_order(order_id)

    tools["cancel_order"].handler = handle_call


def crossed_replies():
    shared_state = {}

    async def handle_call(query):
        shared_state["query"] = query
        await asyncio.sleep(0.02)
        return search_orders(shared_state["query"])

    tools["search_orders"].handler = handle_call


def one_client_only():
    server.max_sessions = 1


def crash_after_a_gift_search():
    """Crashes in track_parcel after one specific search query, a sequence that no probe sends."""
    queries = []
    tools["search_orders"].handler = lambda query: queries.append(query) or search_orders(query)
    tools["track_parcel"].handler = lambda order_id: (
        os._exit(1) if "gift for Ana" in queries else track_parcel(order_id)
    )


def crash_on_cancel():
    tools["cancel_order"].handler = lambda **_: os._exit(1)


def confirms_by_elicitation_after_checking():
    cancel = tools["cancel_order"].handler

    async def handle_call(order_id):
        find_order(order_id)
        if "elicitation" not in server.client["capabilities"]:
            raise ToolError("This needs a client with elicitation.")
        await server.send_request(
            "elicitation/create", {"message": "Cancel it?", "requestedSchema": {"type": "object", "properties": {}}}
        )
        return cancel(order_id)

    tools["cancel_order"].handler = handle_call


def reply_with_wrong_id():
    handle_message = server.handle_message

    async def reply_with_changed_id(message):
        reply = await handle_message(message)
        return reply | {"id": "last"} if (message.get("params") or {}).get("name") == "list_customers" else reply

    server.handle_message = reply_with_changed_id
