"""An HTTP server with two tools whose descriptions are ambiguous unless --clear is passed. It prints its port."""

import asyncio
import sys

from store_rpc import Server

server = Server("billing", "Answers questions about orders.")
ORDER_SCHEMA = {"type": "string", "description": "The order."}


@server.tool("Gets order information.", order=ORDER_SCHEMA)
def get_details(order):
    return {"items": ["rain jacket"]}


@server.tool("Says where a parcel is." if "--clear" in sys.argv else "Gets order info.", order=ORDER_SCHEMA)
def get_record(order):
    return {"parcel": "in Leeds"}


@server.tool("Cancels an order.", writes=True, order=ORDER_SCHEMA)
def cancel_order(order):
    return {"cancelled": order}


if __name__ == "__main__":
    asyncio.run(server.serve_http(0))
