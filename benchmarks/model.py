"""The tests' scripted model, in a separate process that can serve thousands of concurrent calls. It prints its port."""

import argparse
import asyncio
import hashlib
import random
import re
import socket
import time
from collections import Counter
from itertools import count

import orjson
import uvloop
from aiohttp import web

from tests.support.provider_formats import build_native_script
from tests.support.scripted_model import (
    DEFAULT_ANSWER,
    DEFAULT_QUESTION,
    ScriptedModel,
    build_schema_instance,
    build_tool_call,
    get_response_schema,
    get_tool_names,
)

MIN_CACHED_TOKENS, CACHE_INCREMENT_TOKENS = 1024, 128
"""The values of OpenAI's prompt cache."""
ARGUMENTS_BY_TOOL = {"search_orders": {"query": "ORD-1042"}, "list_orders": {}, "get_order": {"order_id": "ORD-1"}}
REASONS = [
    "It never said when the parcel comes.",
    "That was the wrong order.",
    "Too long to read.",
    "Just what I asked.",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--latency", type=float, default=0, help="the latency of each call, in seconds")
parser.add_argument("--varied", action="store_true", help="draw ratings, endings, outcomes and tools at random")
parser.add_argument("--cache", action="store_true", help="report the cached tokens of a repeated prefix")
args = parser.parse_args()
model, rng, message_numbers, counters, prefix_hashes = ScriptedModel(), random.Random(0), count(), Counter(), set()


def build_answer(body):
    """Make each user message unique, so that caching and deduplication save no more than in a real run."""
    if schema := get_response_schema(body):
        answer = build_schema_instance(schema)
        unique = {"message": f"{DEFAULT_QUESTION} I have asked {next(message_numbers)} times."}
        return answer | {
            key: value
            for key, value in (unique | (draw_random_fields() if args.varied else {})).items()
            if key in answer
        }
    if body.get("stream"):
        return f"sent-at-{time.time_ns()} {DEFAULT_ANSWER}"
    if not body.get("tools") or body["messages"][-1]["role"] == "tool":
        return None
    counters["tool_calls"] += 1
    tool_name = rng.choice(list(ARGUMENTS_BY_TOOL)) if args.varied else "search_orders"
    return next(
        (
            build_tool_call(name, ARGUMENTS_BY_TOOL[tool_name])
            for name in get_tool_names(body)
            if name.endswith(tool_name)
        ),
        None,
    )


def draw_random_fields():
    return {
        "rating": rng.choices(range(1, 6), (1, 1, 2, 4, 8))[0],
        "reason": rng.choice(REASONS),
        "move": rng.choices(("say", "done", "give-up"), (12, 2, 1))[0],
        "outcome": rng.choices(("met", "not-met"), (3, 1))[0],
        "evidence": [2, 3],
    }


def count_cached_tokens(body):
    """Return the token count, and that of the longest prefix of whole messages shared with an earlier request."""
    prefix, size, cached = hashlib.sha256(), 0, 0
    for part in map(orjson.dumps, (body.get("tools"), *body["messages"])):
        prefix.update(part)
        size += len(part)
        cached = size // 4 if prefix.digest() in prefix_hashes else cached
        prefix_hashes.add(prefix.digest())
    if body.get("tools"):
        counters.update(assistant_tokens=size // 4, repeated_tokens=cached)
    return size // 4, (cached - cached % CACHE_INCREMENT_TOKENS if cached >= MIN_CACHED_TOKENS else 0)


async def handle_completion(request):
    body = orjson.loads(await request.read())
    counters["requests"] += 1
    counters.setdefault("first", time.time())
    if args.latency:
        await asyncio.sleep(args.latency)
    reply = model.build_response(body)
    counters["last"] = time.time()
    if isinstance(reply.content, bytes):
        return web.Response(body=reply.content, headers=reply.headers)
    if args.cache:
        tokens, cached = count_cached_tokens(body)
        reply.content["usage"] |= {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": cached}}
    return web.Response(body=orjson.dumps(reply.content), content_type="application/json")


async def handle_provider_request(request):
    """Answer in the format of Anthropic, Gemini or the Responses API, with one tool call in each turn."""
    body = orjson.loads(await request.read())
    last_item = orjson.dumps((body.get("messages") or body.get("contents") or body["input"])[-1])

    def choose_call(tool_names, _):
        if "search_orders" not in tool_names or re.search(
            rb"(?i)tool_result|function_?response|call_output", last_item
        ):
            return None
        counters["tool_calls"] += 1
        return "search_orders", ARGUMENTS_BY_TOOL["search_orders"]

    return web.Response(
        body=orjson.dumps(build_native_script(choose_call)(body).content), content_type="application/json"
    )


async def read_and_reset_counters(request):
    response = web.json_response(counters)
    counters.clear()
    return response


model.script = build_answer
app = web.Application(client_max_size=2**26)
app.add_routes([web.post("/v1/chat/completions", handle_completion), web.get("/counters", read_and_reset_counters)])
app.add_routes([web.post("/{path:.*}", handle_provider_request)])
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, backlog=4096, access_log=None, print=None, loop=uvloop.new_event_loop())
