"""The controls that keep the check from naming a false cause."""

import re
import sys

import pytest

from hubbub.schemas.suite.server import Server
from tests.servers.store_rpc import build_text_result
from tests.support.checks import ALLOW_WRITES, add_validation, define_tool, define_writing_tool, raise_tool_error
from tests.support.servers import SERVERS_DIRECTORY


@pytest.mark.parametrize(
    "message",
    ["connect ECONNREFUSED 10.0.3.4:5432", "Internal error", "GET /v1/{name} returned 503", "Palvelu ei vastaa"],
)
async def test_a_backend_outage_has_no_finding(tool_checker, message):
    outcome = await tool_checker(
        *(
            (define_tool(name, ["cowId"], cowId="integer"), lambda _, n=name: raise_tool_error(message.format(name=n)))
            for name in ("getCow", "getYield", "getWeight")
        )
    )
    assert outcome.problems == set()
    assert [note.key for note in outcome.get_detections("untested")] == ["outage"]


async def test_non_ascii_text_is_not_blamed_for_a_collision_or_a_syntax_error(tool_checker):
    owners = {}

    def build_store(tool):
        def store_name(arguments):
            is_owner = owners.setdefault(arguments["name"], tool) == tool
            return "Stored." if is_owner else raise_tool_error(f"Cannot encode name {arguments['name']}: wrong type")

        return add_validation(define_writing_tool(tool, ["name"], name="string"), store_name)

    def match_brand(arguments):
        return "One cow." if re.fullmatch(r"[a-z]+", arguments["text"]) else raise_tool_error("Bad character in text")

    outcome = await tool_checker(
        *map(build_store, ("pushList", "pushSet", "pushHash")),
        add_validation(define_tool("matchBrand", ["text"], text="string"), match_brand),
        server=ALLOW_WRITES,
    )
    assert (outcome.problems, outcome.checked.untested_reasons) == (set(), {})


@pytest.mark.parametrize("description", ["Search cows.", "Search cows with raw syntax.", "Takes an FTS5 expression."])
async def test_a_syntax_error_is_reported_only_if_no_query_syntax_is_documented(tool_checker, description):
    def search_cows(arguments):
        return raise_tool_error("fts5: syntax error") if "'" in arguments["query"] else "One cow."

    definition = define_tool("searchCows", ["query"], query="string") | {"description": description}
    outcome = await tool_checker(add_validation(definition, search_cows))
    assert outcome.problems == (set() if description != "Search cows." else {("valid-input-rejected", "searchCows")})


async def test_a_valid_argument_is_not_blamed_for_an_error_without_a_cause(tool_checker):
    def commit_herd(arguments):
        return raise_tool_error("Failed") if arguments["message"].startswith("Zo") else "Committed."

    definition = define_writing_tool("commitHerd", ["message"], message="string")
    outcome = await tool_checker(add_validation(definition, commit_herd), server=ALLOW_WRITES)
    fixes = [detection.fix for detection in outcome.get_detections("unhelpful-error")]
    assert any(fix.endswith("states why the call failed.") for fix in fixes)
    assert not any("cannot be" in fix for fix in fixes)


async def test_a_quoted_object_argument_is_not_a_runtime_exception(tool_checker):
    def get_barn(arguments):
        is_object = isinstance(arguments.get("name"), dict)
        return raise_tool_error("Unsupported barn: [object Object]") if is_object else "East barn."

    outcome = await tool_checker((define_tool("getBarn", ["name"], name="string"), get_barn))
    assert any(isinstance(call.arguments.get("name"), dict) for call in outcome.calls)
    assert outcome.get_detections("unhelpful-error") == []


async def test_a_crash_that_a_restarted_server_does_not_repeat_is_not_blamed_on_the_call(checker):
    program = f"""
import asyncio, os, sys
sys.path.insert(0, {str(SERVERS_DIRECTORY)!r})
from store_rpc import Server
server, handles = Server("files", "Reads files."), []
@server.tool("Open a file.")
def open_log():
    handles.append(1)
    return {{"lines": 3}}
@server.tool("Count the lines.", writes=True)
def count_lines():
    return os._exit(1) if handles else {{"lines": 3}}
asyncio.run(server.serve_stdio())
"""
    outcome = await checker(Server(command=[sys.executable, "-S", "-c", program], probe_writes="allow"))
    assert {each.title for each in outcome.get_detections("server-crash")} == {
        "The server exited after earlier calls, while count_lines was running"
    }


async def test_a_link_to_the_argument_and_the_size_of_scratch_data_are_not_reported(tool_checker):
    def get_barn(arguments):
        result = build_text_result("East barn.")
        result["content"].append({"type": "resource_link", "uri": f"farm://barns/{arguments['name']}", "name": "barn"})
        return result

    outcome = await tool_checker(
        add_validation(define_tool("getBarn", ["name"], name={"type": "string", "minLength": 1}), get_barn),
        add_validation(define_writing_tool("dumpFile", ["path"], path="string"), lambda _: "line\n" * 3000),
        server=ALLOW_WRITES,
        clients=["opencode", "copilot-vscode"],
    )
    assert any(call.result["content"][-1]["type"] == "resource_link" for call in outcome.calls)
    assert outcome.problems == set()


async def test_exceptions_on_invalid_arguments_share_one_cause(tool_checker):
    def build_tool(method):
        def find_cow(arguments):
            is_text = isinstance(arguments.get("text", ""), str)
            return "One cow." if is_text else raise_tool_error(f"text.{method} is not a function")

        return define_tool(f"{method}Cows", text="string"), find_cow

    outcome = await tool_checker(build_tool("match"), build_tool("split"))
    assert [each.shared_cause for each in outcome.get_detections("unhelpful-error")] == ["invalid-input"] * 2


async def test_an_empty_update_and_a_duplicate_are_not_blamed_on_an_argument(tool_checker):
    links = set()

    def update_cow(arguments):
        return "Updated." if arguments.keys() & {"title", "notes"} else raise_tool_error("Nothing was changed here.")

    def link_cow(arguments):
        if arguments["name"] in links or not arguments["name"].isalpha():
            raise_tool_error("The link is invalid or already exists.")
        links.add(arguments["name"])
        return "Linked."

    kind = {"type": "string", "enum": ["mother", "sister"]}
    outcome = await tool_checker(
        add_validation(define_writing_tool("updateCow", title="string", notes="string"), update_cow),
        add_validation(define_writing_tool("linkCow", ["name"], name="string", kind=kind), link_cow),
        server=ALLOW_WRITES,
    )
    assert outcome.get_detections("valid-input-rejected") == []


async def test_a_field_that_only_an_optional_argument_selects_is_not_expected_in_a_read(tool_checker):
    cows = {}

    def create_cow(arguments):
        cow_id = len(cows) + 1
        cows[cow_id] = {"id": cow_id, "notes": ""} | arguments
        return {"id": cow_id}

    def get_cow(arguments):
        cow = cows.get(arguments["id"]) or raise_tool_error("No cow has this id.")
        return cow if arguments.get("verbose") else {"id": cow["id"], "name": cow["name"]}

    outcome = await tool_checker(
        add_validation(define_writing_tool("createCow", ["name"], name="string", notes="string"), create_cow),
        add_validation(define_tool("getCow", ["id"], id="integer", verbose="boolean"), get_cow),
        server=ALLOW_WRITES,
    )
    assert any(call.probe_case == "experiment" for call in outcome.calls)
    assert outcome.problems == set()


async def test_a_set_tool_that_creates_a_record_is_not_judged_as_an_update(tool_checker):
    timers = []

    def set_timer(arguments):
        timers.append({"id": f"c{len(timers):06}", "message": ""} | arguments)
        return timers[-1]

    outcome = await tool_checker(
        add_validation(define_writing_tool("timer_set", ["name"], name="string", message="string"), set_timer),
        add_validation(define_tool("timer_list"), lambda _: {"timers": timers}),
        server=ALLOW_WRITES,
    )
    assert any(call.probe_case == "experiment" and call.tool == "timer_set" for call in outcome.calls)
    assert outcome.problems == set()
