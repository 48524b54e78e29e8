"""The store server's data and tools, without faults."""

import json

from store_rpc import Server, ToolError

server = Server("store", "A store's back office: orders, products and customers.")
STATUSES = ["open", "shipped", "cancelled"]
ITEMS = ["Trail shoes", "Rain jacket", "Wool socks", "Head torch", "Water flask", "Day pack"]
ORDERS = [
    {
        "id": f"ORD-{1040 + index}",
        "status": STATUSES[index % 2],
        "item": item,
        "total": 49.5 + index,
        "customer": "CUS-0",
    }
    for index, item in enumerate(ITEMS)
]
ORDER_ID_SCHEMA = {"type": "string", "description": "An order's id from list_orders, such as ORD-1042."}
ORDER_SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "status": {"type": "string"}, "total": {"type": "number"}},
    "required": ["id", "status", "total"],
}


def find_order(order_id):
    for order in ORDERS:
        if order["id"] == order_id:
            return order
    raise ToolError(f"No order has the id '{order_id}'. Call list_orders to see the ids.")


@server.tool(
    "List the store's orders with id, status, item and total.",
    status={"type": "string", "enum": STATUSES, "description": "Only orders in this state."},
    limit={"type": "integer", "minimum": 1, "maximum": 50, "description": "Most orders to return."},
)
def list_orders(status=None, limit=20):
    return {"orders": [order for order in ORDERS if status in (None, order["status"])][:limit]}


@server.tool(
    "Find orders by free text. Returns every order, with the best match first.",
    query={"type": "string", "description": "An item's name or an order's id."},
)
def search_orders(query):
    return {"query": query, "orders": sorted(ORDERS, key=lambda order: query not in json.dumps(order))}


@server.tool("Get one order's status, item and total by its id.", output=ORDER_SCHEMA, order_id=ORDER_ID_SCHEMA)
def get_order(order_id):
    return find_order(order_id)


@server.tool("Get the carrier and expected arrival of one order's parcel.", order_id=ORDER_ID_SCHEMA)
def track_parcel(order_id):
    return {"order": find_order(order_id)["id"], "carrier": "Northline", "arrives": "2026-11-06"}


@server.tool(
    "List the products on sale, with their stock.",
    tags={"type": "array", "items": {"type": "string"}, "description": "Rank these tags first."},
)
def list_products(tags=()):
    return {"products": [{"name": item, "stock": 3 + index} for index, item in enumerate(ITEMS)]}


@server.tool("List the store's customers, each with an id and a name.")
def list_customers():
    return {"customers": [{"id": "CUS-0", "name": "Northwind Hikers"}, {"id": "CUS-1", "name": "Lakeside Club"}]}


@server.tool("Cancel one order for good. The customer is refunded.", writes=True, order_id=ORDER_ID_SCHEMA)
def cancel_order(order_id):
    find_order(order_id)["status"] = "cancelled"
    return find_order(order_id)
