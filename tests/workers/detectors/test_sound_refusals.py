"""A sound server's answer to a probe is neither an error nor a warning."""

import json

import pytest

from tests.support.checks import add_validation, define_tool, raise_tool_error

WRITE_ANNOTATIONS = {"annotations": {"readOnlyHint": False, "destructiveHint": False}}


def define_enum(*values):
    return {"type": "string", "enum": list(values)}


@pytest.mark.parametrize(
    ("definition", "should_reject", "message"),
    [
        (
            define_tool("parse", ["text", "format"], text="string", format=define_enum("plain", "json")),
            lambda arguments: arguments["format"] == "json",
            "Invalid JSON at position 0.",
        ),
        (
            define_tool("move_book", ["book_id", "stage"], book_id="integer", stage=define_enum("ordered", "lent"))
            | WRITE_ANNOTATIONS,
            lambda arguments: arguments["stage"] == "lent",
            "Invalid change of stage from ordered to lent.",
        ),
        (
            define_tool(
                "depreciate", ["initial_cost"], initial_cost="number", salvage={"type": "number", "maximum": 900}
            ),
            lambda arguments: arguments.get("salvage", 0) > 800,
            "The salvage value exceeds the cost.",
        ),
        (define_tool("find", ["field"], field="string"), lambda _: True, "Unknown field: hubbub"),
        (define_tool("find", ["query"], query="object"), lambda _: True, "'shelf' is required"),
        (
            define_tool("find", shelf={"type": "string", "description": "Defaults to the last one used."}),
            lambda arguments: "shelf" not in arguments,
            "shelf is required.",
        ),
        (define_tool("find", ["shelf"], shelf="string"), lambda _: True, "'shelf not found'"),
        (
            define_tool("find", ["where"], where={"type": "string", "description": "An SQL condition."}),
            lambda _: True,
            'near "x": syntax error',
        ),
        (
            define_tool("find", ["source"], source={"type": "string", "default": "/srv/books/emma.txt"}),
            lambda arguments: arguments["source"] != "/srv/books/emma.txt" and arguments["source"].startswith("/"),
            "ENOENT: no such file or directory, open '/srv/books/emma.txtzq'",
        ),
        (define_tool("find"), lambda _: True, "Set DATABASE_URL to postgres://user:password@host/db"),
    ],
)
async def test_an_error_with_a_sound_cause_has_no_finding(tool_checker, definition, should_reject, message):
    outcome = await tool_checker(
        add_validation(definition, lambda arguments: raise_tool_error(message) if should_reject(arguments) else "Emma"),
        server={"probe_writes": "allow"},
    )
    assert any(message in str(call.result) for call in outcome.calls)
    assert outcome.problems == set()


@pytest.mark.parametrize("message", ["Give the Book ID from the catalogue.", "Expected a number from the catalogue."])
async def test_one_rule_may_answer_every_invalid_input(tool_checker, message):
    def get_book(arguments):
        return "Emma" if arguments.get("bookId") == 1 else raise_tool_error(message)

    assert (await tool_checker((define_tool("get_book", ["bookId"], bookId="integer"), get_book))).problems == set()


async def test_a_long_refusal_is_not_an_accepted_input(tool_checker):
    def get_guide(arguments):
        return "Emma" if arguments.get("topic") == "loans" else "Topic not found.\n" + "- loans\n" * 100

    outcome = await tool_checker((define_tool("get_guide", ["topic"], topic=define_enum("loans")), get_guide))
    assert not outcome.get_detections("invalid-input-accepted")


async def test_an_error_result_that_is_nested_in_the_text_is_a_failure(tool_checker):
    nested = {"content": [{"type": "text", "text": "No shelf is open."}], "isError": True, "metadata": {"ms": 3}}
    outcome = await tool_checker((define_tool("find", ["title"], title="string"), lambda _: json.dumps(nested)))
    assert outcome.problems == {("error-as-success", "find")}


async def test_a_bound_is_not_blamed_for_an_error_that_the_baseline_call_got(tool_checker):
    def compute_rent(arguments):
        return "12" if arguments.get("rate", 0) is None else {"error": "invalid literal for int(): 'YYYY'"}

    definition = define_tool(
        "compute_rent", ["deposit"], deposit={"type": "integer", "minimum": 0}, rate={"type": ["number", "null"]}
    )
    outcome = await tool_checker(add_validation(definition, compute_rent))
    assert any(call.probe_case == "bound" for call in outcome.calls)
    assert all(each.key != "deposit" for each in outcome.get_detections("valid-input-rejected"))


async def test_a_phrase_of_every_result_is_not_a_refusal(tool_checker):
    def plan_step(arguments):
        return f"Recorded {arguments.get('step')}. A review is required."

    outcome = await tool_checker((define_tool("plan_step", ["step"], step="string"), plan_step))
    assert not outcome.get_detections("error-as-success")


async def test_a_linter_may_find_fault_with_a_changed_text(tool_checker):
    def lint_text(arguments):
        errors = ["A word is misspelled."] if arguments["text"].endswith("zq") else []
        return {"line_count": 1, "errors": errors}

    outcome = await tool_checker(add_validation(define_tool("lint_text", ["text"], text="string"), lint_text))
    assert outcome.problems == set()


@pytest.mark.parametrize(
    ("statuses", "expected"), [(["new"], set()), (["new", "retired"], {("write-mismatch", "retire_book")})]
)
async def test_an_actions_status_is_the_records_only_if_it_can_have_it(tool_checker, monkeypatch, statuses, expected):
    monkeypatch.setattr("hubbub_workers.probes.experiments.writes.record_store.VISIBILITY_TIMEOUT_SECONDS", 0)
    books = {}

    def create_book(arguments):
        book = {"id": len(books) + 1, "title": arguments["title"], "status": "new"}
        return books.setdefault(book["id"], book)

    def get_book(arguments):
        return books.get(arguments["book_id"]) or raise_tool_error("Book not found.")

    def retire_book(arguments):
        return {"book_id": get_book(arguments)["id"], "status": "retired"}

    action = (
        define_tool("retire_book", ["book_id"], book_id="integer") | WRITE_ANNOTATIONS | {"description": "Retires."}
    )
    outcome = await tool_checker(
        add_validation(define_tool("create_book", ["title"], title="string") | WRITE_ANNOTATIONS, create_book),
        add_validation(define_tool("get_book", ["book_id"], book_id="integer"), get_book),
        add_validation(action, retire_book),
        add_validation(define_tool("explain_status", status=define_enum(*statuses)), lambda _: "A state."),
        server={"probe_writes": "allow"},
    )
    assert outcome.problems == expected


@pytest.mark.parametrize(
    ("description", "value_count", "expected_count"),
    [("Values per text column.", 0, 0), ("How many.", 9, 0), ("Columns per page.", 0, 1)],
)
async def test_a_limit_may_apply_inside_each_record(tool_checker, description, value_count, expected_count):
    def list_columns(arguments):
        values = list(range(value_count))[: arguments.get("limit", 9)]
        return {"columns": [{"id": index, "name": name, "values": values} for index, name in enumerate("abcd")]}

    definition = define_tool("list_columns", limit={"type": "integer", "description": description})
    outcome = await tool_checker(add_validation(definition, list_columns))
    assert len(outcome.get_detections("argument-ignored")) == expected_count


@pytest.mark.parametrize(
    "build_result",
    [
        lambda rows: {"headers": ["name", "count"], "rows": rows},
        lambda rows: {"cells": [{"value": value} for row in rows for value in row]},
    ],
)
async def test_a_limit_may_count_rows_while_another_list_is_longer(tool_checker, build_result):
    def list_rows(arguments):
        return build_result([["rose", 3], ["tulip", 5]][: arguments.get("limit", 9)])

    outcome = await tool_checker(add_validation(define_tool("list_rows", limit="integer"), list_rows))
    assert outcome.problems == set()


async def test_not_found_beside_a_success_flag_is_an_empty_result(tool_checker):
    empty_result = {"success": True, "found": False, "data": None, "status": "NOT_FOUND"}
    outcome = await tool_checker(add_validation(define_tool("find", shelf="string"), lambda _: empty_result))
    assert outcome.problems == set()


async def test_a_write_may_repeat_its_result_for_an_unknown_id(tool_checker):
    def shelve_book(arguments):
        return {"book_id": arguments["book_id"] if arguments["book_id"] < 9 else 1}

    definition = define_tool("shelve_book", ["book_id"], book_id="integer") | WRITE_ANNOTATIONS
    outcome = await tool_checker(add_validation(definition, shelve_book), server={"probe_writes": "allow"})
    assert outcome.problems == set()


async def test_a_rejected_definition_states_its_exact_cause(tool_checker):
    size = {"type": "array", "prefixItems": [{"type": "number"}], "items": False}
    outcome = await tool_checker(
        add_validation(define_tool("find_books_by_their_size", size=size), lambda _: "Emma"),
        server={"name": "the-central-library-of-the-city-of-leeds"},
        clients=["cursor", "copilot-vscode"],
    )
    name_detection = outcome.get_detections("tool-name-rejected")[0]
    schema_detection = outcome.get_detections("schema-rejected")[0]
    assert "configured as `the-central-library" in name_detection.detail
    assert name_detection.fix.endswith("configure the server with a shorter name.")
    assert schema_detection.fix.startswith("Replace `items: false`")
