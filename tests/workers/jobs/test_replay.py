"""`hubbub replay`, `dismiss` and `analyse`, against a real server."""

import json

import pytest
from sqlalchemy import delete

from hubbub.db.tables.findings import DetectionRow
from hubbub.suite_files.loader import dump_suite
from tests.support.runs import build_suite


@pytest.fixture
def create_finding(run_suite, store_server):
    def run_check(kind, *faults, server=None, **fields):
        finished_run = run_suite(store_server.build_stdio_server(*faults, **server or {}), "check", **fields)
        return next(finding for finding in finished_run.report.findings if finding.kind == kind)

    return run_check


@pytest.fixture
def replay_finding(cli, store_server, tmp_path):
    def run_replay(finding, *faults, server=None, **fields):
        path = tmp_path / "other.yaml"
        path.write_text(dump_suite(build_suite(store_server.build_stdio_server(*faults, **server or {}), **fields)))
        return cli("replay", finding.id, path)

    return run_replay


def test_a_fault_is_present_until_it_is_fixed(create_finding, replay_finding, cli, store_server):
    finding = create_finding("server-crash", "crash-on-accents")
    initial_call_count = len(store_server.get_called_tools())
    present = cli("replay", finding.id[:6])
    assert (present.status, store_server.get_called_tools()[initial_call_count:]) == (1, ["search_orders"])
    assert "Reproduced. The server exited" in present.out
    assert replay_finding(finding).status == 0
    for fault, expected_text in (("missing-variable", "did not start"), ("every-tool-hangs", "fails in another way")):
        inconclusive = replay_finding(finding, fault, timeout=1)
        assert inconclusive.status == 3
        assert expected_text in inconclusive.out


def test_a_discovery_finding_is_linted_again_under_its_own_clients(create_finding, replay_finding, store_server):
    finding = create_finding("tools-hidden", "paged-tool-list", clients=["gemini-cli"])
    initial_calls = store_server.get_called_tools()
    assert [replay_finding(finding, *faults).status for faults in (["paged-tool-list"], [], ["missing-variable"])] == [
        1,
        0,
        3,
    ]
    assert store_server.get_called_tools() == initial_calls


def test_a_start_failure_is_present_until_the_server_starts(create_finding, replay_finding):
    finding = create_finding("start-failed", "missing-variable")
    assert [replay_finding(finding, *faults).status for faults in (["missing-variable"], [])] == [1, 0]


def test_a_write_needs_its_permission_again(create_finding, replay_finding, store_server):
    allowed = {"probe_writes": "allow"}
    finding = create_finding("server-crash", "crash-on-cancel", server=allowed)
    initial_calls = store_server.get_called_tools()
    refused = replay_finding(finding, "crash-on-cancel", server={"writes": "allow"})
    assert (refused.status, store_server.get_called_tools()) == (3, initial_calls)
    assert "server.probe_writes" in refused.out
    assert replay_finding(finding, "crash-on-cancel", server=allowed).status == 1


def test_a_fixed_call_is_judged_by_the_suites_current_expectation(create_finding, replay_finding):
    call = {"tool": "get_order", "arguments": {"order_id": "nope"}}
    finding = create_finding("check-failed", calls=[call])
    other = {"tool": "get_order", "arguments": {"order_id": "ORD-1042"}}
    suites = ([other, call], [other, {**call, "expect": "error"}], [other])
    assert [replay_finding(finding, calls=calls).status for calls in suites] == [1, 0, 3]


def test_a_dismissed_error_no_longer_fails_the_run(create_finding, cli):
    finding = create_finding("internal-leak", "stack-trace")
    assert cli("dismiss", finding.id).status == 2
    assert cli("dismiss", finding.id, "Only", "on", "staging").status == 0
    assert "Only on staging" in cli("show", finding.id).out
    assert cli("analyse").status == 0
    assert cli("dismiss", finding.id, "--undo").status == 0
    assert cli("analyse").status == 1
    assert cli("replay", "0123456789").status == 2


def test_analyse_expands_the_conversation_id_as_the_run_did(run_suite, store_server, model, cli):
    query = {"query": "${hubbub.conversation_id}"}
    calls = [{"tool": "search_orders", "arguments": query, "expect": {"structured": query}}]
    run_suite(store_server.build_stdio_server(), calls=calls, max_turns=1)
    report = json.loads(cli("analyse", "1", "--json", "-").out)
    assert [case["status"] for case in report["gate"]["cases"] if case["group"] == "call"] == ["passed"]
    assert "check-failed" not in [finding["kind"] for finding in report["findings"]]


def test_analyse_finds_the_same_from_the_traces_alone(run_suite, store_server, model, cli, database):
    model.call, model.arguments = "get_order", {"order_id": "nope"}
    finished_run = run_suite(store_server.build_stdio_server("stack-trace"))
    with database.open_write_session() as session:
        session.execute(delete(DetectionRow))
    request_counts = len(model.requests), len(store_server.get_received_params("initialize"))
    reanalysed = cli("analyse", "1", "--json", "-")
    assert json.loads(reanalysed.out)["findings"] == json.loads(finished_run.report.model_dump_json())["findings"]
    assert finished_run.report.findings[0].affected.count == 1
    assert (len(model.requests), len(store_server.get_received_params("initialize"))) == request_counts
