"""Side-effect and concurrency detection, including results that change without any write."""

import asyncio
import itertools
import random
import time
from collections import defaultdict

import pytest

from tests.support.checks import add_validation, define_tool, raise_tool_error

GET_BOOK = define_tool("get_book", ["book_id"], book_id="integer")


def build_library_tools(on_read, listing):
    books = {n: {"id": n, "title": title, "state": "new"} for n, title in ((41, "Emma"), (42, "Dune"))}

    def get_book(arguments):
        book = dict(books.get(arguments["book_id"]) or raise_tool_error("No such book."))
        on_read(books, book["id"])
        return book

    return (define_tool("list_books"), lambda _: listing(list(books.values()))), add_validation(GET_BOOK, get_book)


def format_as_data(books):
    return {"books": books}


def format_as_text(books):
    return "\n".join(f"#{book['id']} {book['title']} is {book['state']}" for book in books)


@pytest.mark.parametrize(
    "listing", [format_as_data, format_as_text, lambda books: {"books": [{"id": b["id"]} for b in books]}]
)
@pytest.mark.parametrize("write", [lambda books, n: books[n].update(state="read"), lambda books, n: books.pop(n)])
async def test_a_read_that_changes_or_removes_its_record_is_detected(tool_checker, write, listing):
    assert (await tool_checker(*build_library_tools(write, listing))).problems == {("annotation-mismatch", "get_book")}


async def test_a_bare_count_that_a_read_keeps_lowering_is_a_write(tool_checker):
    queue = [f"Task {n}" for n in range(200)]
    outcome = await tool_checker(
        (define_tool("queue_size"), lambda _: {"content": [], "structuredContent": {"result": len(queue)}}),
        add_validation(define_tool("peek", note="string"), lambda _: queue.pop()),
    )
    assert [detection.tool for detection in outcome.get_detections("annotation-mismatch")] == ["peek"]


@pytest.mark.parametrize(
    "format_entry", [lambda name: {"tool": name}, lambda name: f"Called {name}.", lambda name: {"action": name[-1]}]
)
async def test_a_log_of_calls_is_not_a_write(tool_checker, fake_server, format_entry):
    def list_activity(_):
        names = dict.fromkeys(name for name, _ in fake_server.calls if name != "list_activity")
        return {"entries": [format_entry(name) for name in names]}

    tools = [(define_tool(f"find_{letter}"), lambda _: "Emma") for letter in "abcd"]
    outcome = await tool_checker((define_tool("list_activity"), list_activity), *tools)
    assert outcome.problems == set()


async def test_a_time_dependent_value_is_not_a_slow_tools_write(tool_checker):
    async def search(_):
        await asyncio.sleep(0.15)
        return "Emma"

    build = define_tool("get_build"), lambda _: {"step": f"step {int(time.monotonic() * 10)}"}
    assert (await tool_checker(build, add_validation(define_tool("search"), search))).get_detections(
        "annotation-mismatch"
    ) == []


@pytest.mark.parametrize("counter_tool", ["get_rate_limit", "load"])
async def test_a_call_counter_does_not_stop_the_probes(tool_checker, fake_server, counter_tool):
    outcome = await tool_checker(
        (
            define_tool(counter_tool),
            lambda _: {"left": 5000 - sum(name != counter_tool for name, _ in fake_server.calls)},
        ),
        (define_tool("list_books"), lambda _: {"books": [{"id": 41}]}),
        add_validation(
            GET_BOOK,
            lambda arguments: "Emma" if arguments["book_id"] == 41 else raise_tool_error("no such table: old_books"),
        ),
    )
    assert outcome.problems == {("internal-leak", "get_book")}


async def test_a_time_of_last_access_is_not_a_write(tool_checker):
    clock = itertools.count(1_800_000_000)
    assert (
        await tool_checker(*build_library_tools(lambda books, n: books[n].update(opened=next(clock)), format_as_data))
    ).problems == set()


@pytest.mark.parametrize("content", [[], [{"type": "text", "text": "None are due."}]])
async def test_a_list_that_is_always_empty_was_not_drained(tool_checker, content):
    answer = {"content": content, "structuredContent": {"result": []}}
    outcome = await tool_checker((define_tool("list_overdue"), lambda _: answer))
    assert outcome.get_detections("annotation-mismatch") == []


@pytest.mark.parametrize("seed", range(6))
async def test_random_values_clocks_and_counters_are_neither_writes_nor_swapped_results(
    tool_checker, fake_server, seed
):
    rng = random.Random(seed)
    outcome = await tool_checker(
        *build_library_tools(lambda *_: None, lambda books: {"books": rng.sample(books, 2)}),
        (define_tool("featured"), lambda _: {"book": {"id": rng.choice([41, 42]), "state": "new"}}),
        add_validation(define_tool("advise", topic="string"), lambda _: rng.choice(["Read more.", "Read less."])),
        add_validation(
            define_tool("get_mood", ["book_id"], book_id="integer"), lambda _: {"mood": rng.choice(["sad", "glad"])}
        ),
        (define_tool("today"), lambda _: f"It is 10:{len(fake_server.calls) // 40:02}:00."),
        (define_tool("load"), lambda _: {"reads": sum(name != "load" for name, _ in fake_server.calls)}),
    )
    assert outcome.problems == set()


@pytest.mark.parametrize(
    ("message", "expected_count"), [("The database is locked.", 1), ("Too many requests at once.", 0)]
)
async def test_failing_only_concurrently_is_a_fault_unless_it_is_a_rate_limit(tool_checker, message, expected_count):
    lock = asyncio.Lock()

    async def find(_):
        async with lock if not lock.locked() else raise_tool_error(message):
            await asyncio.sleep(0.03)
        return "Emma"

    assert (
        len((await tool_checker((define_tool("find"), find))).get_detections("concurrency-failure")) == expected_count
    )


@pytest.mark.parametrize("batch_size", [1, 2])
async def test_a_read_that_empties_a_queue_is_detected(tool_checker, batch_size):
    queue = iter([{"ticket": "a"}, {"ticket": "b"}])
    outcome = await tool_checker(
        (define_tool("get_requests"), lambda _: {"requests": list(itertools.islice(queue, batch_size))})
    )
    assert outcome.problems == {("annotation-mismatch", "get_requests")}


async def test_an_intermittently_empty_list_is_not_drained(tool_checker):
    queue = itertools.cycle([["Jo"], [], [], []])
    assert (await tool_checker((define_tool("at_the_desk"), lambda _: {"waiting": next(queue)}))).problems == set()


@pytest.mark.parametrize("for_each_book", [True, False])
async def test_a_number_in_prose_that_each_read_of_a_record_lowers_is_a_write(tool_checker, for_each_book):
    counters = defaultdict(lambda: itertools.count(500, -1))

    def get_book(arguments):
        return f"Renewals left: {next(counters[for_each_book and arguments['book_id']])}"

    assert (await tool_checker(add_validation(GET_BOOK, get_book))).problems == (
        {("annotation-mismatch", "get_book")} if for_each_book else set()
    )


async def test_tools_that_share_one_lock_give_one_finding(tool_checker):
    lock = asyncio.Lock()

    async def read(_):
        if lock.locked():
            raise_tool_error("Another clerk has the ledger.")
        async with lock:
            await asyncio.sleep(0.03)
        return "Emma"

    outcome = await tool_checker(*((define_tool(f"shelf_{letter}"), read) for letter in "abc"))
    detections = outcome.get_detections("concurrency-failure")
    assert [(each.tool, each.confidence) for each in detections] == [
        (f"shelf_{letter}", "reproduced") for letter in "abc"
    ]
    assert len({each.finding_fingerprint for each in detections}) == 1


RANDOM_PICKS = {
    "record": lambda rng: {"books": [{"id": (book_id := rng.randrange(41, 90)), "title": f"Volume {book_id}"}]},
    "object-key": lambda rng: {"stock": {f"shelf{rng.randrange(50)}": "full"}},
    "two-values": lambda rng: {"tip": rng.choice(["Read more.", "Read less."])},
}


@pytest.mark.parametrize("pick", RANDOM_PICKS)
@pytest.mark.parametrize("index", [8, 17])
async def test_a_random_pick_among_many_tools_is_not_a_write(tool_checker, pick, index):
    rng = random.Random(index)
    tools = [
        add_validation(define_tool(f"get_shelf_{letter}"), lambda _: {"name": "Fiction"})
        for letter in "abcdefghijklmnopq"
    ]
    tools.insert(index, add_validation(define_tool("get_tip"), lambda _: RANDOM_PICKS[pick](rng)))
    assert (await tool_checker(*tools)).problems == set()


@pytest.mark.parametrize("change_index", [1, 3])
async def test_a_pick_that_repeats_by_chance_is_not_a_write(tool_checker, change_index):
    states = itertools.chain(["new"] * change_index, ["used"] * 8, itertools.cycle(["new", "used"]))
    outcome = await tool_checker(
        add_validation(define_tool("get_offer"), lambda _: {"books": [{"id": 41, "state": next(states)}]}),
        add_validation(define_tool("get_hours"), lambda _: "Open daily."),
    )
    assert outcome.problems == set()
