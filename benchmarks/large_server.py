"""An MCP server with many search tools and large results, over HTTP. It prints its port."""

import argparse
import asyncio
import random
import string
from functools import cache
from itertools import count

from tests.servers.store_rpc import Server

ROW_BYTES = 2 * 250
"""A row is sent twice: as text and as structured content."""
STATES = ["open", "closed"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tools", type=int, default=12)
parser.add_argument("--result-bytes", type=int, default=50_000)
parser.add_argument("--unique", action="store_true", help="return new rows for every call")
args = parser.parse_args()
server, call_numbers = Server("large", ""), count()
WORDS = ["".join(random.Random(index).choices(string.ascii_lowercase, k=3 + index % 7)) for index in range(2000)]
WORD_WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]


@cache
def build_rows(seed):
    """Return rows with random ids, and text whose words follow Zipf's law, so that they compress like real data."""
    rng = random.Random(seed)
    return [
        {
            "id": f"{rng.getrandbits(64):016x}",
            "state": rng.choice(STATES),
            "amount": rng.randrange(10_000),
            "note": " ".join(rng.choices(WORDS, WORD_WEIGHTS, k=26)),
        }
        for _ in range(args.result_bytes // ROW_BYTES)
    ]


def add_search_tool(name):
    def search_rows(query, state=None, limit=1000):
        rows = build_rows(next(call_numbers) if args.unique else name)
        matches = sorted(
            (row for row in rows if state in (None, row["state"])), key=lambda row: query not in row["note"]
        )
        return {"rows": matches[:limit]}

    search_rows.__name__ = name
    server.tool(
        f"Rank the rows of {name.removeprefix('search_')} by how well they match a query.",
        query={"type": "string", "description": "Words to rank by."},
        state={"type": "string", "enum": STATES, "description": "Return only rows in this state."},
        limit={"type": "integer", "minimum": 1, "maximum": 1000, "description": "The most rows to return."},
    )(search_rows)


for noun in ("orders", *WORDS[-args.tools : -1]):
    add_search_tool(f"search_{noun}")
asyncio.run(server.serve_http(0))
