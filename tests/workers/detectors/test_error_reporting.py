"""Detections for a tool's response to an unknown id."""

import json

import pytest

from tests.servers.store_rpc import RpcError, build_text_result
from tests.support.checks import add_validation, define_tool, raise_tool_error


@pytest.fixture
def detect_kinds(tool_checker):
    async def run(handle_unknown_id):
        def get_book(arguments):
            return {"id": 41, "title": "Emma", "by": "Austen"} if arguments["book_id"] == 41 else handle_unknown_id()

        outcome = await tool_checker(
            (define_tool("list_books"), lambda _: {"books": [{"id": 41}]}),
            add_validation(define_tool("get_book", ["book_id"], book_id="integer"), get_book),
        )
        return {kind for kind, _ in outcome.problems}

    return run


@pytest.mark.parametrize(
    "message",
    [
        "TypeError: x is undefined\n    at get (/app/src/books.ts:10:5)",
        "panic: nil map\n\ngoroutine 7 [running]:\nmain.get()",
        "java.lang.IllegalStateException\n\tat com.shop.Books.get(Books.java:52)",
        "System.Exception: x\n   at Shop.Books.Store.Get(Int32 id)",
        "thread 'main' panicked at src/books.rs:9:4",
        "/srv/app/books.rb:14:in `get'",
        'pq: invalid input syntax for type uuid: "x"',
        "query failed: SELECT * FROM books WHERE id = $1",
        "no such table: books_v2",
        "cannot connect to postgres://shop:hunter22@db/books",
        "connect ECONNREFUSED 10.0.3.4:5432",
        "ENOENT: no such file or directory, open '/var/data/books/9.json'",
    ],
)
async def test_internals_in_an_error_are_a_leak(detect_kinds, message):
    assert await detect_kinds(lambda: raise_tool_error(message)) == {"internal-leak"}


@pytest.mark.parametrize(
    "message",
    [
        *("", "Failed.", "Something went wrong", "An unexpected error occurred (ref 8812)", "E_FAIL", "500", "'id'"),
        *("Ha ocurrido un error", "Interner Fehler", "エラーが発生しました", "Error executing tool get_book"),
        *("That didn't work.", "errno -2"),
        *("[object Object]", "Cannot read properties of undefined (reading 'title')", '{"error": "internal"}'),
    ],
)
async def test_an_error_that_gives_no_cause_is_unhelpful(detect_kinds, message):
    assert await detect_kinds(lambda: raise_tool_error(message)) == {"unhelpful-error"}


@pytest.mark.parametrize(
    "message",
    [
        *("Book not found", "BOOK_NOT_FOUND", "Buch nicht gefunden.", "本が見つかりません", "Kirjaa ei löytynyt."),
        *("Error: no book has that id; select one from list_books.", "The library is closed at 18:00:00."),
        "No book has that book_id. Find one with a query such as SELECT id FROM books.",
        "Unknown book_id. List them again with page_token=page_1.",
        "No book has that book_id. Did you mean 41 (shelf/index.ts:42)?",
    ],
)
async def test_an_error_that_gives_a_cause_in_any_language_has_no_finding(detect_kinds, message):
    assert await detect_kinds(lambda: raise_tool_error(message)) == set()


async def test_an_integer_past_64_bits_in_a_text_can_be_quoted(tool_checker):
    reply = build_text_result(json.dumps({"items": [{"id": 10**30, "n": 1}]}), structuredContent={"ok": True})
    outcome = await tool_checker((define_tool("list_books"), lambda _: reply), clients=["copilot-vscode"])
    assert outcome.problems == {("result-hidden", "list_books")}


@pytest.mark.parametrize("depth", [199, 300, 1000])
async def test_json_that_is_nested_deeply_in_a_text_is_no_fault(tool_checker, depth):
    outcome = await tool_checker(
        (define_tool("get_tree"), lambda _: build_text_result('{"a":' * depth + "1" + "}" * depth))
    )
    assert not outcome.problems


@pytest.mark.parametrize(("data", "kinds"), [(None, {"unhelpful-error"}), ({"why": "book_id is unknown"}, set())])
async def test_a_json_rpc_error_is_judged_with_its_data(tool_checker, fake_server, data, kinds):
    answer = fake_server.handle_message

    async def answer_with_data(message):
        reply = await answer(message)
        return reply | {"error": reply["error"] | {"data": data}} if reply and "error" in reply else reply

    def fail(_):
        raise RpcError(-32603, "Internal error")

    fake_server.handle_message = answer_with_data
    outcome = await tool_checker((define_tool("get_book", ["book_id"], book_id="integer"), fail))
    assert {kind for kind, _ in outcome.problems} == kinds


async def test_one_message_for_every_invalid_input_is_unhelpful_in_any_language(tool_checker):
    def get_book(arguments):
        return "Emma" if arguments.get("book_id") == 1 else raise_tool_error("Jokin meni pieleen.")

    assert (await tool_checker((define_tool("get_book", ["book_id"], book_id="integer"), get_book))).problems == {
        ("unhelpful-error", "get_book")
    }


@pytest.mark.parametrize(
    "answer",
    [
        *("Error: no such book", "❌ Nope", "Failed to get the book.", "Book not found.", "Livre introuvable"),
        *("Virhe: kirjaa ei ole", "<fault>NO_BOOK</fault>", "Sorry, that one is not on our shelves."),
        {"ok": False, "reason": "gone"},
        {"status": "error", "message": "poissa"},
        {"error": {"code": 404}, "data": None},
        {"statusCode": 404, "body": "gone"},
        {"message": "No such book"},
        {"result": json.dumps({"error": "gone"})},
    ],
)
async def test_a_failure_without_the_flag_is_an_error_as_success(detect_kinds, answer):
    assert await detect_kinds(lambda: answer) == {"error-as-success"}


@pytest.mark.parametrize(
    "answer", [{"found": False}, {"book": None, "error": None}, {"books": []}, build_text_result("null")]
)
async def test_an_explicitly_empty_result_is_a_success(detect_kinds, answer):
    assert await detect_kinds(lambda: answer) == set()


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("tail_log", "Error: disk full"),
        ("get_output", 'ERROR: a\nERROR: b\nTraceback (most recent call last):\n  File "/srv/a.py", line 1\nKeyError'),
        ("list_incidents", {"errors": [{"message": "Error: timeout at db.js:4:1"}]}),
        ("get_build", {"id": 7, "status": "failed", "error": "Tests failed"}),
        ("get_summary", {"error_count": 3, "errors": [], "ok": True}),
        ("get_quote", "Failure is the mother of success."),
        ("search", "No results found."),
        ("what_the_pump_wrote", "ERROR: float switch stuck\nerror 12: retry failed"),
        ("is_isbn", {"valid": False, "error": "Expected 13 digits"}),
        ("check_spelling", {"correct": False, "errors": ["teh"]}),
    ],
)
async def test_a_success_may_mention_failures(tool_checker, name, answer):
    outcome = await tool_checker(add_validation(define_tool(name, ["query"], query="string"), lambda _: answer))
    # The handler returns a constant, so it does ignore `query`.
    assert outcome.problems - {("argument-ignored", name)} == set()


@pytest.mark.parametrize(
    ("reply_text", "expected_count"), [("#1 Error: printer jams", 0), ("Error: the database is down", 1)]
)
async def test_a_stored_text_that_reads_like_a_failure_is_data(tool_checker, reply_text, expected_count):
    tickets = define_tool("list_tickets"), lambda _: {"tickets": [{"id": 1, "title": "Error: printer jams"}]}
    assert (
        len(
            (await tool_checker(tickets, (define_tool("oldest_ticket"), lambda _: reply_text))).get_detections(
                "error-as-success"
            )
        )
        == expected_count
    )


@pytest.mark.parametrize("reply_text", ["Not found", "General error"])
@pytest.mark.parametrize(("name", "expected_count"), [("explain_status_code", 0), ("price_in_currency", 1)])
async def test_the_meaning_of_an_error_code_is_data(tool_checker, reply_text, name, expected_count):
    outcome = await tool_checker(add_validation(define_tool(name, ["code"], code="integer"), lambda _: reply_text))
    assert len(outcome.get_detections("error-as-success")) == expected_count


@pytest.mark.parametrize("reply_text", ["Failed: card declined", {"status": "failed", "reason": "card declined"}])
@pytest.mark.parametrize(("name", "expected_count"), [("payment_status", 0), ("get_receipt", 1)])
async def test_a_status_tool_may_report_a_failed_status(tool_checker, reply_text, name, expected_count):
    outcome = await tool_checker(
        add_validation(define_tool(name, ["payment_id"], payment_id="integer"), lambda _: reply_text)
    )
    assert len(outcome.get_detections("error-as-success")) == expected_count


async def test_a_tool_that_takes_sql_may_pass_on_the_databases_errors(tool_checker):
    definition = define_tool("ask", ["sql"], sql="string")
    assert (
        await tool_checker(add_validation(definition, lambda _: raise_tool_error('near "x": syntax error')))
    ).problems == set()


async def test_a_parsers_syntax_error_is_not_a_databases(tool_checker):
    definition = define_tool("work_out", ["formula"], formula="string")
    assert (
        await tool_checker(add_validation(definition, lambda _: raise_tool_error('Error: Syntax error in part "x"')))
    ).problems == set()
    leaked = await tool_checker(add_validation(definition, lambda _: raise_tool_error('Error: near "x": syntax error')))
    assert leaked.problems == {("internal-leak", "work_out")}


async def test_a_validator_without_its_required_argument_has_failed(tool_checker):
    def validate_word(arguments):
        return (
            {"valid": True} if isinstance(arguments.get("word"), str) else {"valid": False, "error": "word is required"}
        )

    outcome = await tool_checker((define_tool("validate_word", ["word"], word="string"), validate_word))
    assert outcome.problems == {("error-as-success", "validate_word")}


async def test_a_line_that_says_a_list_is_empty_is_not_a_failure(tool_checker):
    def get_reviews(arguments):
        return {"book_id": 1, "reviews": [{"by": "Jo", "says": "Good"}]} if arguments["book_id"] < 9 else "None yet."

    assert (
        await tool_checker(add_validation(define_tool("get_reviews", ["book_id"], book_id="integer"), get_reviews))
    ).problems == set()


async def test_a_leaked_password_is_not_quoted(tool_checker):
    outcome = await tool_checker(
        (define_tool("get_book"), lambda _: raise_tool_error("Login failed for User=sa;Password=Tr0ub4dor;"))
    )
    [leak] = outcome.get_detections("internal-leak")
    assert "“Login failed for User=sa;Password=…”" in leak.detail


async def test_of_long_arguments_the_one_that_was_changed_is_quoted(tool_checker):
    notes = {f"note_number_{n}": "string" for n in range(8)}
    definition = define_tool("find", list(notes), **notes, page="integer")
    outcome = await tool_checker(
        (definition, lambda a: raise_tool_error("Oops") if a.get("page") == "many" else "Emma")
    )
    assert outcome.get_detections("unhelpful-error")[0].detail.startswith("For a call with many as `page` it")


async def test_a_reply_with_a_result_and_an_error_is_only_a_protocol_violation(tool_checker, fake_server):
    answer = fake_server.handle_message

    async def answer_with_error(message):
        reply = await answer(message)
        return reply | {"error": {"code": 0, "message": ""}} if message.get("method") == "tools/call" else reply

    fake_server.handle_message = answer_with_error
    assert (await tool_checker((define_tool("get_book"), lambda _: "Emma"))).problems == {
        ("protocol-violation", "get_book")
    }
