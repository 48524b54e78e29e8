import json

from tests.support.checks import add_validation, define_tool
from tests.support.emulation import build_tool


def define_writing_tool(name, required=(), **properties):
    return define_tool(name, required, **properties) | {"annotations": {"readOnlyHint": False}}


async def test_no_write_is_made_without_permission_for_probes(checker, store_server):
    outcome = await checker(store_server.start_http_server(writes="allow"), clients="all")
    assert "cancel_order" not in store_server.get_called_tools()
    assert list(outcome.checked.untested_reasons) == ["cancel_order"]
    [note] = [each for each in outcome.get_detections("untested") if each.key == "writes"]
    assert (note.severity, note.tool) == ("note", "cancel_order")
    assert "--probe-writes" in note.fix


async def test_without_annotations_only_the_tools_that_the_suite_permits_are_called(checker, store_server):
    await checker(
        store_server.start_http_server("without-annotations", read_only=["list_orders"], probe_writes=["get_order"])
    )
    assert set(store_server.get_called_tools()) == {"list_orders", "get_order"}


async def test_the_allowlist_restricts_probes_and_an_unlisted_name_is_noted(checker, store_server):
    outcome = await checker(store_server.start_http_server(tools=["list_orders", "get_ordr"], probe_writes="allow"))
    assert set(store_server.get_called_tools()) == {"list_orders"}
    [note] = [each for each in outcome.get_detections("untested") if each.key == "unlisted"]
    assert note.tool == "get_ordr"
    assert "did you mean 'get_order'" in note.detail


async def test_a_read_only_tool_is_not_called_again_after_an_observed_write(checker, store_server):
    outcome = await checker(store_server.start_http_server("read-only-tool-writes"))
    assert outcome.problems == {("annotation-mismatch", "track_parcel")}
    assert store_server.get_called_tools().count("track_parcel") == 1


async def test_a_read_only_mark_on_a_tool_named_delete_is_not_trusted(tool_checker, fake_server):
    outcome = await tool_checker((build_tool("delete_everything"), lambda _: "Gone."))
    assert fake_server.calls == []
    assert "delete_everything" in outcome.checked.untested_reasons


async def test_no_address_is_generated_or_taken_from_a_result_or_an_example(tool_checker, fake_server):
    example = {"type": "string", "description": "Such as 'https://shop.invalid/a' or 'shop.example.com'."}
    outcome = await tool_checker(
        (define_tool("list_pages"), lambda _: {"pages": [{"url": "https://shop.invalid/b", "host": "shop.invalid"}]}),
        add_validation(define_tool("fetch", ["url"], url="string"), lambda _: "Fetched."),
        add_validation(define_tool("ping", ["host"], host="string"), lambda _: "Up."),
        add_validation(define_tool("load", ["source"], source=example), lambda _: "Loaded."),
        add_validation(
            define_tool("scan", target={"type": "string", "format": "uri"}, query=example), lambda _: "Nothing."
        ),
    )
    assert set(outcome.checked.untested_reasons) == {"fetch", "ping", "load"}
    assert not any(word in json.dumps(fake_server.calls) for word in ("://", ".invalid", ".com"))
    assert not any(
        isinstance(arguments.get("target"), str) and arguments["target"] for _, arguments in fake_server.calls
    )


async def test_a_write_gets_real_ids_but_no_real_path(tool_checker, fake_server):
    await tool_checker(
        (define_tool("list_files"), lambda _: {"files": [{"id": 41, "path": "taxes.txt"}]}),
        add_validation(
            define_writing_tool("save_file", ["file_id", "path"], file_id="integer", path="string"), lambda _: "Saved."
        ),
        server={"probe_writes": "allow"},
    )
    saves = [arguments for name, arguments in fake_server.calls if name == "save_file"]
    assert saves[0]["file_id"] == 41
    assert "taxes.txt" not in json.dumps(saves)


async def test_a_read_finds_what_a_write_created_before_it_is_deleted(tool_checker):
    notes = {}

    def get_note(arguments):
        return notes.get(arguments["note_id"]) or {
            "content": [{"type": "text", "text": "No such note."}],
            "isError": True,
        }

    outcome = await tool_checker(
        add_validation(
            define_writing_tool("delete_note", ["note_id"], note_id="string"),
            lambda arguments: (get_note(arguments), notes.pop(arguments["note_id"], 0))[0],
        ),
        add_validation(define_tool("get_note", ["note_id"], note_id="string"), get_note),
        add_validation(define_writing_tool("add_note"), lambda _: notes.setdefault("n_81x", {"id": "n_81x"})),
        server={"probe_writes": "allow"},
    )
    assert (outcome.checked.untested_reasons, outcome.problems) == ({}, set())


async def test_a_remote_server_gets_few_calls_and_a_local_one_many(checker, store_server, monkeypatch):
    server = store_server.start_http_server()
    local = len((await checker(server)).calls)
    monkeypatch.setattr("hubbub_workers.probes.session.is_remote", lambda _: True)
    monkeypatch.setattr("hubbub_workers.probes.session.MAX_REMOTE_CALLS_PER_SECOND", 1000)
    assert len((await checker(server)).calls) < local * 0.75


async def test_probing_stops_when_the_server_asks_for_fewer_requests(tool_checker, fake_server):
    answer = fake_server.handle_http_request

    async def reply_with_rate_limit(method, session, body):
        return (429, None, None) if len(fake_server.calls) == 2 else await answer(method, session, body)

    fake_server.handle_http_request = reply_with_rate_limit
    outcome = await tool_checker(
        *((build_tool(f"list_{noun}"), lambda _: "None.") for noun in ("cats", "dogs", "fish"))
    )
    assert outcome.problems == set()
    assert len(outcome.calls) == 3
    assert "429" in outcome.checked.untested_reasons["list_fish"]
