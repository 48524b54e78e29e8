"""A tool whose read-only mark is contradicted, by a check or by its name, needs permission from every caller."""

import pytest

from hubbub.db.tables.runs import RunRow
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.tool_names import is_write_name
from hubbub.suite_files.loader import dump_suite
from tests.support.checks import define_tool
from tests.support.previews import GuestClient, answer_guest_request, create_preview_link
from tests.support.runs import GOAL, PERSONA, build_suite

FAULT = "read-only-tool-writes"
ORDER = {"order_id": "ORD-1042"}


@pytest.mark.parametrize("name", ["delete_order", "createOrder", "shop.orders.delete", "github_update_issue"])
def test_a_name_that_describes_a_write_needs_permission(name):
    server, tool = Server(command=["server"]), define_tool(name)
    assert not server.can_call_tool(tool, "deny")
    assert not server.can_run_state_check(tool)
    assert server.can_call_tool(tool, [name])
    assert Server(command=["server"], read_only=[name]).can_call_tool(tool, "deny")


@pytest.mark.parametrize(
    "name", ["get_last_update", "last_update", "list_deleted", "preview_delete", "password_reset_status", "add", ""]
)
def test_the_name_of_a_read_is_not_a_write(name):
    assert not is_write_name(name)


def test_read_only_does_not_override_an_observed_write():
    server = Server(command=["server"], read_only=["peek"]).copy_with_observed_writers(["peek"])
    assert not server.model_copy(update={"env": {"USER": "carl"}}).can_call_tool(define_tool("peek"), "deny")


def test_conversations_prompts_and_state_checks_do_not_call_an_observed_writer(run_suite, store_server, model):
    model.call, model.arguments = "track_parcel", ORDER
    state_goal = {"want": "Track it", "expect": {"state": [{"tool": "track_parcel", "arguments": ORDER}]}}
    personas = [PERSONA | {"goals": [GOAL, state_goal]}]
    prompts = [{"say": "Track my parcel", "calls": [{"tool": "track_parcel"}]}]
    finished_run = run_suite(store_server.build_stdio_server(FAULT), personas=personas, prompts=prompts)
    assert store_server.get_called_tools().count("track_parcel") == 1
    assert sorted(each.ending for each in finished_run.conversations + finished_run.report.prompts) == [
        "blocked",
        "blocked",
        "error",
    ]


@pytest.mark.parametrize(("faults", "writes"), [([FAULT], ["track_parcel"]), ([], "deny")])
def test_permission_or_a_fix_lets_the_next_run_call_it(run_suite, store_server, model, faults, writes):
    run_suite(store_server.build_stdio_server(FAULT), "check")
    model.call, model.arguments = "track_parcel", ORDER
    finished_run = run_suite(store_server.build_stdio_server(*faults, writes=writes), max_turns=1)
    assert finished_run.conversations[0].ending == "out-of-turns"


def test_later_jobs_are_guarded_until_a_check_resolves_the_finding(run_suite, store_server, cli, database):
    def is_permitted():
        with database.open_read_session() as session:
            server = apply_observed_writers(
                session, store_server.build_stdio_server(), session.get_one(RunRow, finished_run.id).project_id
            )
        return server.can_call_tool(define_tool("track_parcel"), "deny")

    finished_run = run_suite(store_server.build_stdio_server(FAULT), "check")
    [finding] = [candidate for candidate in finished_run.report.findings if candidate.kind == "annotation-mismatch"]
    replayed = cli("replay", finding.id)
    assert (replayed.status, store_server.get_called_tools().count("track_parcel")) == (3, 1)
    assert "server.probe_writes" in replayed.out
    assert not is_permitted()
    run_suite(store_server.build_stdio_server(), "check")
    assert is_permitted()


@pytest.mark.parametrize(("faults", "status"), [([FAULT], 1), ([], 0)])
def test_a_permitted_replay_tests_the_observed_writer(run_suite, store_server, cli, tmp_path, faults, status):
    findings = run_suite(store_server.build_stdio_server(FAULT), "check").report.findings
    [finding] = [candidate for candidate in findings if candidate.kind == "annotation-mismatch"]
    suite_path = tmp_path / "permitted.yaml"
    suite_path.write_text(
        dump_suite(build_suite(store_server.build_stdio_server(*faults, probe_writes=["track_parcel"])))
    )
    assert cli("replay", finding.id, suite_path).status == status


def test_a_guest_cannot_call_a_tool_that_an_earlier_check_observed_writing(service, store_server, model):
    model.script = answer_guest_request
    service.save_project(server=store_server.start_http_server(FAULT))
    service.complete_run(kind="check")
    guest = GuestClient(service, create_preview_link(service))
    guest.send_message('call track_parcel {"order_id": "ORD-1042"}')
    guest.wait_for_text("disabled here")
    assert store_server.get_called_tools().count("track_parcel") == 1
