"""A cause that no control proves is at most a note."""

import pytest

from hubbub.schemas.events import NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import filter_events
from hubbub_workers.detectors import run_detectors
from tests.support.checks import add_validation, define_tool, raise_tool_error

ALLOW_WRITES = {"probe_writes": "allow"}
WRITE_ANNOTATIONS = {"annotations": {"readOnlyHint": False, "destructiveHint": False}}
GENRE = {"type": "string", "enum": ["crime", "poetry"]}


def get_severities(outcome, kind):
    return [detection.severity for detection in outcome.get_detections(kind)]


@pytest.mark.parametrize(
    ("later_error", "expected"), [(None, ["warning"]), ("Invalid request.", []), ("The shelf is locked.", ["note"])]
)
async def test_a_value_is_blamed_only_if_the_write_tool_still_works(tool_checker, later_error, expected):
    rejected_calls = []

    def add_book(arguments):
        if arguments.get("genre") == "poetry":
            rejected_calls.append(arguments)
            raise_tool_error("Invalid request.")
        return raise_tool_error(later_error) if rejected_calls and later_error else "Added."

    outcome = await tool_checker(
        add_validation(define_tool("add_book", genre=GENRE) | WRITE_ANNOTATIONS, add_book), server=ALLOW_WRITES
    )
    assert get_severities(outcome, "valid-input-rejected") == expected


@pytest.mark.parametrize(
    ("definition", "should_reject", "message"),
    [
        (
            define_tool("find", ["query"], query="string"),
            lambda arguments: not arguments["query"].isascii(),
            "query must be plain English.",
        ),
        (
            define_tool("find", shelf="string", limit="integer"),
            lambda arguments: "shelf" not in arguments,
            "Nothing to look for.",
        ),
        (
            define_tool("find", ["table"], table="string", columns="string"),
            lambda arguments: "columns" not in arguments,
            "The query is malformed.",
        ),
        (
            define_tool("find", shelf="string", **dict.fromkeys(["a", "b", "c", "d"], "boolean"), shelves="string"),
            lambda arguments: not arguments.keys() & {"shelf", "shelves"},
            "shelf is required.",
        ),
    ],
)
async def test_a_rejection_with_another_possible_cause_is_a_note(tool_checker, definition, should_reject, message):
    outcome = await tool_checker(
        add_validation(definition, lambda arguments: raise_tool_error(message) if should_reject(arguments) else "Emma")
    )
    assert get_severities(outcome, "valid-input-rejected") == ["note"]


@pytest.mark.parametrize(
    ("slow_call_count", "is_overloaded", "expected"), [(1, False, "note"), (2, False, "warning"), (2, True, "note")]
)
async def test_a_slow_outlier_or_a_slow_probe_under_load_is_a_note(
    tool_checker, slow_call_count, is_overloaded, expected
):
    outcome = await tool_checker(add_validation(define_tool("find", genre=GENRE), lambda _: "Emma"))
    events = outcome.traces[0].events
    for call in filter_events(ToolCallEvent, events)[:slow_call_count]:
        call.ms = 6000
    if is_overloaded:
        events = [*events, NoteEvent(topic=NoteTopic.OVERLOAD, text="Overloaded.", data={"tool": "find"})]
    assert [each.severity for each in run_detectors(events, outcome.suite, {}) if each.kind == "slow-tool"] == [
        expected
    ]


@pytest.mark.parametrize(("stores_books", "expected"), [(True, "note"), (False, "warning")])
async def test_a_result_that_probes_enlarged_is_a_note(tool_checker, stores_books, expected):
    titles = [] if stores_books else ["Emma"]

    def add_book(arguments):
        titles.extend([arguments["title"]] if stores_books else [])
        return "Added."

    def list_books(_):
        return "\n".join(titles[:1] * 3000) or raise_tool_error("The shelf is empty. Call add_book first.")

    outcome = await tool_checker(
        add_validation(define_tool("add_book", ["title"], title="string") | WRITE_ANNOTATIONS, add_book),
        add_validation(define_tool("list_books", genre=GENRE), list_books),
        server=ALLOW_WRITES,
        clients=["copilot-vscode"],
    )
    assert get_severities(outcome, "result-too-large") == [expected]


async def test_a_result_of_records_with_an_example_title_is_a_note(tool_checker):
    titles = []
    title = {"type": "string", "description": 'The title, e.g. "Persuasion".'}
    shelf = {"type": "string", "enum": list("ABCDEF")}

    def add_book(arguments):
        titles.append(arguments["title"])
        return "Added."

    def list_books(_):
        return "".join(f"{title}{' …' * 900}\n" for title in titles)

    outcome = await tool_checker(
        add_validation(define_tool("add_book", ["title"], title=title, shelf=shelf) | WRITE_ANNOTATIONS, add_book),
        add_validation(define_tool("print_books", genre=GENRE) | WRITE_ANNOTATIONS, list_books),
        server=ALLOW_WRITES,
        clients=["copilot-vscode"],
    )
    assert get_severities(outcome, "result-too-large") == ["note"]


async def test_a_result_that_grew_during_the_check_is_a_note(tool_checker, fake_server):
    def list_requests(_):
        return "A request.\n" * 100 * len(fake_server.calls)

    outcome = await tool_checker(
        add_validation(define_tool("list_requests", genre=GENRE, shelf="string"), list_requests),
        clients=["copilot-vscode"],
    )
    assert get_severities(outcome, "result-too-large") == ["note"]


async def test_a_schema_without_an_object_root_is_not_also_reported_as_too_long(tool_checker):
    definition = define_tool("find") | {"inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#"}}
    outcome = await tool_checker((definition, lambda _: "Emma"), clients=["copilot-vscode"])
    assert outcome.problems == {("invalid-schema", "find")}


async def test_a_number_of_years_is_not_a_calendar_year(tool_checker):
    def list_payments(arguments):
        return "One monthly payment.\n" * 12 * arguments["term_years"]

    definition = define_tool("list_payments", ["term_years"], term_years="integer")
    outcome = await tool_checker(add_validation(definition, list_payments), clients=["copilot-vscode"])
    assert outcome.problems == set()


async def test_a_comma_separated_result_supplies_names(tool_checker):
    def get_shelf(arguments):
        return "Emma" if arguments["shelf_name"] == "Attic" else raise_tool_error("Shelf not found.")

    outcome = await tool_checker(
        add_validation(define_tool("list_shelves"), lambda _: "Attic, Cellar"),
        add_validation(define_tool("get_shelf", ["shelf_name"], shelf_name="string"), get_shelf),
    )
    assert outcome.checked.untested_reasons == {}


@pytest.mark.parametrize(("load_average", "expected"), [(0.5, False), (10_000, True)])
async def test_a_slow_probe_records_an_overloaded_machine(tool_checker, monkeypatch, load_average, expected):
    monkeypatch.setattr("hubbub_workers.probes.session.SLOW_CALL_SECONDS", 0)
    monkeypatch.setattr("os.getloadavg", lambda: (load_average, 0, 0))
    outcome = await tool_checker((define_tool("find"), lambda _: "Emma"))
    notes = filter_events(NoteEvent, outcome.traces[0].events)
    assert any(note.topic == NoteTopic.OVERLOAD for note in notes) == expected
