"""How the check finds a working call."""

import json
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.server import Server
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.probes.arguments.listed_values import extract_listed_values
from hubbub_workers.probes.arguments.paths import PathProvider
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema
from hubbub_workers.probes.targets import is_working_call
from tests.servers.store_rpc import build_text_result
from tests.support.checks import ALLOW_WRITES, add_validation, define_tool, define_writing_tool, raise_tool_error
from tests.support.scripted_model import get_response_schema
from tests.support.servers import SERVERS_DIRECTORY


def extract_from_message(message):
    result = build_text_result(message, isError=True)
    call = ToolCallEvent(tool="get", arguments={"herd": "hubbub"}, origin="probe", status="error", result=result)
    return extract_listed_values(ToolCallContext(call, define_tool("get", herd="string")), set())


@pytest.mark.parametrize("template", ["Bad herd 'hubbub'. Available: {}.", "Sallitut arvot: {}", "Use one of [{}]"])
@settings(max_examples=20)
@given(st.lists(st.from_regex(r"x[a-z0-9_-]{1,9}", fullmatch=True), min_size=1, max_size=4, unique=True))
def test_the_values_that_an_error_lists_are_extracted(template, values):
    assert extract_from_message(template.format(", ".join(values)))[: len(values)] == values


@pytest.mark.parametrize("server", [{}, ALLOW_WRITES])
async def test_a_setup_call_that_an_error_names_is_made_only_if_permitted(tool_checker, server):
    state = {}

    def count_cows(arguments):
        if "farm" not in state and arguments.get("farm") != "hubbub":
            raise_tool_error("`farm` is required until chooseFarm is called.")
        return {"count": 3}

    outcome = await tool_checker(
        add_validation(define_tool("countCows", farm="string"), count_cows),
        (define_tool("countBarns"), lambda _: "2" if state else raise_tool_error("Call chooseFarm first.")),
        (define_writing_tool("chooseFarm"), lambda _: state.setdefault("farm", "Chosen.")),
        server=server,
    )
    assert outcome.problems == set()
    assert set(outcome.checked.untested_reasons) == (set() if server else {"countBarns", "chooseFarm"})


async def test_a_listed_value_is_used_as_a_scope_but_is_never_deleted(tool_checker, fake_server):
    def require_herd(arguments):
        return "Done." if arguments["herd"] == "north-field" else raise_tool_error("Herds: north-field, south-field")

    outcome = await tool_checker(
        add_validation(define_tool("weighCows", ["herd"], herd="string"), require_herd),
        add_validation(define_writing_tool("addCow", ["herd"], herd="string"), require_herd),
        add_validation(define_writing_tool("deleteHerd", ["herd"], herd="string"), require_herd),
        server=ALLOW_WRITES,
    )
    assert set(outcome.checked.untested_reasons) == {"deleteHerd"}
    assert "-field" not in json.dumps([arguments for name, arguments in fake_server.calls if name == "deleteHerd"])


async def test_a_chain_of_ids_is_followed_in_any_tool_order(tool_checker):
    def build_link(entity, record_id, result):
        def get_record(arguments):
            return result if arguments[f"{entity}Id"] == record_id else raise_tool_error(f"No such {entity}Id.")

        return add_validation(define_tool(f"get_{entity}", [f"{entity}Id"], **{f"{entity}Id": "integer"}), get_record)

    outcome = await tool_checker(
        build_link("calf", 904, {"age": 0}),
        build_link("cow", 803, {"calfId": 904}),
        build_link("stall", 702, {"cowId": 803}),
        build_link("barn", 601, {"stallId": 702}),
        (define_tool("list_barns"), lambda _: {"barns": [{"barnId": 601}]}),
    )
    assert outcome.checked.untested_reasons == {}


async def test_a_result_that_only_reports_a_missing_record_is_not_a_working_call(tool_checker):
    outcome = await tool_checker(
        add_validation(define_tool("getBreed", ["name"], name="string"), lambda a: f"{a['name']} does not exist."),
        add_validation(define_tool("searchBreeds", ["text"], text="string"), lambda _: "Breed not found."),
    )
    assert set(outcome.checked.untested_reasons) == {"getBreed"}


async def test_an_unflagged_error_is_not_a_working_call_although_the_description_mentions_it(tool_checker):
    definition = define_tool("getBreed", ["name"], name="string") | {"description": "A breed, or an error message."}
    outcome = await tool_checker(add_validation(definition, lambda a: f"Error loading '{a['name']}': no module"))
    assert set(outcome.checked.untested_reasons) == {"getBreed"}


async def test_an_unflagged_error_with_context_is_not_a_working_call(tool_checker):
    error = {"success": False, "error_code": "invalid_state", "message": "Not in review", "context": {"barn": "east"}}
    outcome = await tool_checker(add_validation(define_tool("approveCow", ["title"], title="string"), lambda _: error))
    assert set(outcome.checked.untested_reasons) == {"approveCow"}
    assert outcome.problems == {("error-as-success", "approveCow")}


@pytest.mark.parametrize("required_names", [["repo_path"], []])
async def test_a_write_probe_never_omits_a_path(tool_checker, fake_server, required_names):
    definition = define_writing_tool("stashChanges", required_names, repo_path="string", message="string")
    await tool_checker((definition, lambda _: "Stashed."), server=ALLOW_WRITES)
    assert fake_server.calls
    assert all("hubbub-scratch-" in str(arguments.get("repo_path")) for _, arguments in fake_server.calls)


def build_file_server(directory):
    return Server(command=[sys.executable, str(SERVERS_DIRECTORY / "files.py"), str(directory)], probe_writes="allow")


async def test_reads_get_real_paths_and_writes_stay_in_a_scratch_directory(checker, tmp_path):
    directory = tmp_path / "documents"
    directory.mkdir()
    (directory / "plan.md").write_text("Buy hay.")
    outcome = await checker(build_file_server(directory), clients=["claude-code", "chatgpt"])
    assert any("Buy hay." in str(call.result) for call in outcome.calls)
    written_paths = [call.arguments.get("path") for call in outcome.calls if call.tool in ("write_file", "delete_file")]
    assert all("hubbub-scratch-" in path for path in written_paths if isinstance(path, str))
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("plan.md", "Buy hay.")]
    assert set(outcome.checked.untested_reasons) == {"get_revision", "count_root_files"}
    # `get_revision` also requests roots, but fails with them too.
    assert outcome.problems == {("capability-required", "count_root_files")}


def test_a_run_drafts_a_call_that_seeds_later_checks(run_suite, model, tmp_path):
    def draft_call(body):
        if "arguments_json" in (get_response_schema(body) or {}).get("properties", {}):
            drafted_tools.append(json.loads(json.loads(body["messages"][-1]["content"])["tool"])["name"])
            return {"arguments_json": json.dumps({"revision": "r~7"})}
        return None

    drafted_tools, model.script = [], draft_call
    server = build_file_server(tmp_path).model_copy(
        update={"tools": ["get_revision", "write_file"], "probe_writes": "deny"}
    )
    assert "get_revision" in run_suite(server, "check").report.checked.untested
    assert model.requests == []
    assert "get_revision" not in run_suite(server, max_turns=1).report.checked.untested
    assert "get_revision" not in run_suite(server, "check").report.checked.untested
    assert drafted_tools == ["get_revision"]


@pytest.mark.parametrize(
    ("result", "is_working"),
    [
        ({"notes.txt": {"result": "error", "reason": "Hash mismatch", "file_hash": None}}, False),
        ({"results": [{"source": "notes.txt", "success": False, "error": "Bad header"}], "count": 1}, False),
        ({"success": False, "error": "Locked", "retryAfter": 3}, False),
        ("## 系統錯誤\n\n請使用 list_cows 確認後再試。", False),
        ("## Cow not found\n\nNothing is stored as notes.txt.\n\n" + "List the cows and try again. " * 20, False),
        ({"error": "No disk", "source": "notes.txt", "timestamp": "2026-03-04T10:00:00Z"}, False),
        ({"message": "Text not found", "path": "/notes.txt", "replaced": 0, "backup": None}, False),
        ("Error: show failed: ambiguous argument 'notes.txt'\nUsage:\n  show REVISION\n  show FILE", False),
        ("Field not found or has no definition", False),
        ("No cows are defined. Please add cows first.", False),
        ("⚠️ **Deletion requires confirmation**\n\nThis removes the barn.", False),
        ({"valid": False, "error": "Bad check digit", "amount": None}, False),
        ({"message": "Database not connected"}, False),
        ("Invalid dates are listed in the report.\n" + "2026-02-30\n" * 100, True),
        ({"title": "Invalid login", "body": "A password is required"}, True),
        ({"results": [{"success": False, "error": "Bad header"}, {"success": True, "text": "Hay"}]}, True),
        ({"imports": [{"id": 7, "file": "herd.csv", "error": "Bad header"}]}, True),
        ({"name": "Daisy", "lastSync": {"status": "failed"}}, True),
        ({"errors": [], "rows": []}, True),
        ("# Handling of errors in the milking parlour\n\nStop the pump.", True),
    ],
)
def test_a_result_with_only_failures_or_a_refusal_is_not_a_working_call(result, is_working):
    content = build_text_result(result if isinstance(result, str) else json.dumps(result))
    call = ToolCallEvent(tool="load", arguments={"source": "notes.txt"}, origin="probe", status="ok", result=content)
    assert is_working_call(ToolCallContext(call, define_tool("load", source="string"))) == is_working


@pytest.mark.parametrize(("error", "is_working"), [(True, False), ("Disk full", True)])
def test_a_log_reader_fails_only_with_an_error_flag(error, is_working):
    content = build_text_result(json.dumps({"error": error, "message": "Retry later"}))
    call = ToolCallEvent(tool="tailLog", arguments={}, origin="probe", status="ok", result=content)
    assert is_working_call(ToolCallContext(call, define_tool("tailLog"))) == is_working


@pytest.mark.parametrize(("tool", "is_working"), [("append_log", False), ("validate_herd", True)])
def test_a_false_success_flag_is_a_verdict_only_from_a_validator(tool, is_working):
    content = build_text_result(json.dumps({"success": False, "message": "Too many cows"}))
    call = ToolCallEvent(tool=tool, arguments={}, origin="probe", status="ok", result=content)
    assert is_working_call(ToolCallContext(call, define_tool(tool))) == is_working


def test_a_file_tool_receives_a_file_of_its_format(tmp_path):
    def get_paths(suggest_paths, name, description):
        tool = define_tool(name, path="string") | {"description": description}
        return [Path(path) for path in suggest_paths(resolve_input_schema(tool).fields["path"], tool)]

    for name in ("about.md", "herd.xlsx", "reset.sql"):
        (tmp_path / name).write_text(f"Content of {name}")
    provider = PathProvider(Server(command=["server", str(tmp_path)], cwd=str(tmp_path)))
    read_paths, write_paths = provider.suggest_read_paths, provider.create_scratch_paths
    try:
        assert get_paths(read_paths, "getRows", "Reads an Excel file.")[0] == tmp_path / "herd.xlsx"
        copy = get_paths(write_paths, "addRow", "Edits a workbook.")[0]
        assert provider.is_scratch_path(str(copy))
        assert copy.read_text() == "Content of herd.xlsx"
        assert get_paths(write_paths, "runScript", "Runs a .sql file.")[0].read_text() == "hubbub\n"
        get_paths(write_paths, "createDocx", "")[0].write_text("Output")
        assert get_paths(write_paths, "addHeading", "Edits a Word document.")[0].read_text() == "Output"
        assert get_paths(read_paths, "read_docx", "")[0].read_text() == "Output"
    finally:
        provider.remove_scratch_paths()
    assert len(list(tmp_path.iterdir())) == 3


async def test_key_value_reads_use_the_keys_that_writes_created(tool_checker):
    type_by_key = {}

    def build_tools(data_type):
        def write_key(arguments):
            is_valid = type_by_key.setdefault(arguments["name"], data_type) == data_type and arguments["path"] == "$"
            return "Stored." if is_valid else raise_tool_error("WRONGTYPE")

        def read_key(arguments):
            return "Hay" if type_by_key.get(arguments["key"]) == data_type else raise_tool_error("WRONGTYPE")

        writer = define_writing_tool(f"{data_type[0]}put", ["name", "path"], name="string", path="string")
        writer["description"] = f"Writes a {data_type}.\n\nArgs:\n    path: The JSON path of the value."
        reader = define_tool(f"{data_type[0]}get", ["key"], key="string") | {"description": f"Reads a {data_type}."}
        return add_validation(writer, write_key), add_validation(reader, read_key)

    data_types = ("bitmap", "counter", "document", "hash", "list", "stream")
    outcome = await tool_checker(*(tool for each in data_types for tool in build_tools(each)), server=ALLOW_WRITES)
    assert outcome.checked.untested_reasons == {}


async def test_a_format_in_the_error_and_an_enumeration_in_the_description_are_tried(tool_checker):
    def count_days(arguments):
        is_valid = all(re.fullmatch(r"[\d-]{10}", arguments[name]) for name in ("first", "last"))
        return "Three." if is_valid else raise_tool_error("Muoto on YYYY-MM-DD.")

    def add_animal(arguments):
        kind = arguments["kind"]
        return "Added." if kind in ("cow", "goat", "hen") else raise_tool_error(f"Bad kind: {kind}")

    definition = define_writing_tool("addAnimal", ["kind"], kind="string") | {"description": "Add a cow, goat or hen."}
    outcome = await tool_checker(
        add_validation(define_tool("countDays", ["first", "last"], first="string", last="string"), count_days),
        add_validation(definition, add_animal),
        server=ALLOW_WRITES,
    )
    assert outcome.checked.untested_reasons == {}


def test_a_scratch_destination_is_never_inside_its_source(tmp_path):
    tool = define_writing_tool("syncDirectories", source_dir="string", target_dir="string")
    provider = PathProvider(Server(command=["server", str(tmp_path)], cwd=str(tmp_path)))
    sources, targets = (
        provider.create_scratch_paths(each, tool) for each in resolve_input_schema(tool).fields.values()
    )
    is_populated = any(Path(sources[0]).iterdir())
    provider.remove_scratch_paths()
    assert is_populated
    assert not any(Path(target).is_relative_to(source) for source in sources for target in targets)


async def test_an_optional_nested_field_and_a_part_of_a_scratch_document_are_tried(tool_checker):
    sources = {"type": "array", "items": {"type": "object", "properties": {"title": {"type": "string"}}}}

    def read_sources(arguments):
        return "Hay." if any(arguments["sources"]) else raise_tool_error("A source is incomplete.")

    def delete_sheet(arguments):
        return "Deleted." if arguments["name"] == "Yields" else raise_tool_error("Available: ['Yields']")

    definition = define_writing_tool("deleteSheet", ["file", "name"], file="string", name="string")
    outcome = await tool_checker(
        add_validation(define_tool("readSources", ["sources"], sources=sources), read_sources),
        add_validation(definition | {"description": "Deletes a sheet of a workbook."}, delete_sheet),
        server=ALLOW_WRITES,
    )
    assert outcome.checked.untested_reasons == {}


async def test_an_extension_that_an_error_states_is_tried_and_a_bad_file_blames_no_other_argument(tool_checker):
    def write_note(arguments):
        return "Saved." if arguments["path"].endswith(".md") else raise_tool_error("A note's name ends in .md")

    def import_cows(arguments):
        return "Imported." if "rows" in arguments else raise_tool_error("The file's rows must be an array")

    outcome = await tool_checker(
        add_validation(define_writing_tool("writeNote", ["path"], path="string"), write_note),
        add_validation(define_writing_tool("importCows", file="string", rows="array"), import_cows),
        server=ALLOW_WRITES,
    )
    assert (outcome.checked.untested_reasons, outcome.problems) == ({}, set())
