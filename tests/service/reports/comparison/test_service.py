import json

import pytest

from hubbub.reports.comparison.conversation_metrics import ConversationMetrics, load_conversation_metrics
from hubbub.reports.comparison.metrics import compare_metrics
from tests.support.runs import FinishedRun, build_suite
from tests.support.service import ADMIN_TOKEN, PERSONA
from tests.support.stored_runs import create_finished_run

GOALS = PERSONA | {"goals": [{"want": f"Find order {number}"} for number in range(12)]}
MET, MISSED = {"outcome": "met", "tokens": 100}, {"outcome": "not-met", "tokens": 300}


@pytest.fixture
def compare_outcomes(idle_service):
    """Compares two runs whose conversations end with these columns in turn."""
    path = idle_service.save_project(personas=[GOALS])

    def compare(before, after, **overrides):
        first = create_finished_run(idle_service, path, *before, repeats=2)
        second = create_finished_run(idle_service, path, *after, repeats=2, **overrides)
        return idle_service.api.get(f"{first}/comparison/{second.rpartition('/')[2]}").json()

    return compare


def test_success_decides_and_the_other_measures_are_reported(compare_outcomes):
    worse = compare_outcomes([MET], [MISSED, MISSED, MET])
    success, *_, tokens, _ = worse["measures"]["differences"]
    assert (worse["verdict"], worse["caveats"]) == ("worse", [])
    assert (success["change"], tokens["change"]) == pytest.approx((-2 / 3, 400 / 3))
    assert compare_outcomes([MISSED], [MET])["verdict"] == "better"
    more_tokens = compare_outcomes([MET], [MET | {"tokens": 900}])
    assert more_tokens["verdict"] == "inconclusive"
    assert f"About {more_tokens['measures']['need']['repeats']} repeats" in more_tokens["reason"]


def test_local_verdicts_and_aborted_conversations_are_not_decisive(compare_outcomes):
    rough = compare_outcomes([MET], [MISSED | {"rough": True}])
    assert rough["verdict"] == "inconclusive" and "too rough" in rough["reason"]
    aborted = compare_outcomes([MET], [MET, {"outcome": "unknown", "ending": "error", "blame": "provider"}])
    assert [(entry["change"], entry["goals"]) for entry in aborted["measures"]["differences"]] == [(0, 6)] * 4
    assert "12 conversations" in aborted["caveats"][0]


def test_caveats_list_other_differences(compare_outcomes):
    changed = compare_outcomes([MET], [MISSED], model="openai/other", max_turns=2)
    assert changed["verdict"] == "worse"
    assert "The suites differ in max_turns." in changed["caveats"]
    assert "The assistant's model differs: openai/scripted, then openai/other." in changed["caveats"]


def test_the_command_reads_report_files_and_a_services_runs(compare_outcomes, idle_service, cli, tmp_path, monkeypatch):
    compare_outcomes([MISSED], [MET])
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    assert cli("compare", "shop/1", "2", "--service", idle_service.url).status == 0
    assert "two different runs" in cli("compare", "1", "1").err

    def save_report(number, html, **run):
        report = idle_service.api.get(f"/projects/shop/runs/{number}/report").json()
        report["checked"] = {"tools": [{"name": "board"}], "called": [], "apps": {"ui://board": html}}
        report["run"] |= run
        (path := tmp_path / f"{number}.json").write_text(json.dumps(report))
        return path

    result = cli("compare", save_report(2, "aa", prompts_hash="1"), save_report(1, "bb", prompts_hash="2"))
    assert result.status == 1
    assert (
        "HTML of `ui://board` changed" in result.out and "own prompts differ" in result.out and "pass^2" in result.out
    )
    for partial in ({"planned": 5}, {"stop": "budget", "stop_detail": "it ran out"}):
        assert cli("compare", save_report(1, "aa"), save_report(2, "aa", **partial)).status == 3
    assert "has not finished" in cli("compare", save_report(1, "aa"), save_report(2, "aa", status="running")).err


def test_a_new_check_error_is_worse_only_if_both_checks_cover_it(store_server, cli):
    def run_check(*faults, clients="spec"):
        cli("check", "--clients", clients, "--", *store_server.build_command(*faults))

    run_check()
    run_check("content-is-a-string")
    worse = json.loads(cli("compare", "1", "2", "--json", "-").out)
    assert (worse["verdict"], worse["reason"]) == ("worse", "the check shows 1 new error")
    assert [finding["kind"] for finding in worse["gained"]] == ["protocol-violation"]
    assert cli("compare", "2", "1").status == 0
    run_check(clients="cursor")
    not_covered = cli("compare", "2", "3")
    assert not_covered.status == 3 and "unconfirmed" in not_covered.out and "The clients differ" in not_covered.out


def test_an_added_fixed_call_does_not_hide_a_fix_or_prove_a_new_error(store_server, cli, tmp_path):
    calls = [{"tool": "search_orders", "arguments": {"query": "socks"}}]
    fault = "content-is-a-string"
    for faults, extra_fields in (([fault], {}), ([], {"calls": calls}), ([], {}), ([fault], {"calls": calls})):
        suite = {
            "project": "store",
            "server": {"command": store_server.build_command(*faults)},
            "clients": ["spec"],
            **extra_fields,
        }
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        cli("check", tmp_path / "suite.yaml")
    assert [cli("compare", *pair).status for pair in ("12", "34")] == [0, 3]


def test_metrics_from_each_database_match_those_from_report_files(any_database, store_server, model):
    from hubbub_sdk.backends.local import open_local_backend

    suite = build_suite(store_server.build_stdio_server(tools=["search_orders"]), repeats=3)
    with open_local_backend(any_database) as local:
        finished_run = FinishedRun(any_database, local.launch_run(suite, "run"))
    with any_database.open_read_session() as session:
        stored = load_conversation_metrics(session, finished_run.id)
    from_report = [ConversationMetrics.from_conversation(conversation) for conversation in finished_run.conversations]
    assert [group.conversation_count for group in stored] == [3]
    changes = {entry.metric: entry.change for entry in compare_metrics(stored, from_report).differences}
    assert changes == pytest.approx(dict.fromkeys(("success", "rating", "calls", "tokens", "latency"), 0), abs=1e-6)
