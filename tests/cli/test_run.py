import json
import os
import subprocess
import sys

import pytest

from tests.support.runs import PERSONA
from tests.support.scripted_model import get_response_schema


@pytest.fixture
def write_suite(tmp_path, store_server):
    def write(*faults, **fields):
        server = {"name": "store", "command": store_server.build_command(*faults)}
        suite = {
            "project": "store",
            "server": server,
            "model": "openai/scripted",
            "personas": [PERSONA],
            "max_turns": 1,
        }
        path = tmp_path / "hubbub.yaml"
        path.write_text(json.dumps({**suite, **fields}))
        return path

    return write


def test_help_imports_no_slow_library():
    code = "import sys; from hubbub_cli.main import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    imported_modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pydantic", "sqlalchemy", "rich", "litellm"} & set(imported_modules)


def test_a_run_prints_the_result_matrix_the_worst_turns_and_the_cost(cli, write_suite, model):
    low_rating = {"reason": "No date \x1b[31m[bold]given.", "rating": 2, "move": "give-up", "message": ""}
    model.script = lambda body: (
        low_rating if "rating" in (get_response_schema(body) or {}).get("properties", {}) else None
    )
    result = cli("run", write_suite(model="openai/gpt-4o", clients=["spec", "claude-desktop"]))
    assert result.status == 0
    assert "Hurried buyer  1/1  ★ 2.0  1/1  ★ 2.0" in result.out
    assert "No date \ufffd[31m[bold]given." in result.out
    assert "Cost  $0.0" in result.out
    assert "\x1b" not in result.out


def test_standard_output_contains_only_the_json_report(cli, write_suite, model):
    report = json.loads(cli("run", write_suite(), "--json", "-").out)
    assert (report["version"], report["verdict"]) == (1, "pass")
    assert {"id", "persona", "goal", "client", "ending", "outcome", "turns"} <= report["conversations"][0].keys()


def test_show_prints_a_run_a_conversation_and_a_finding(cli, write_suite, model):
    report = json.loads(cli("run", write_suite("bare-error"), "--json", "-").out)
    conversation, finding = report["conversations"][0], report["findings"][0]
    assert "PASS  store, run 1" in cli("show").out
    assert conversation["id"] in cli("show", "store/1", "--conversations").out
    assert "tools/call" not in cli("show", conversation["id"][:8]).out
    assert "tools/call" in cli("show", conversation["id"], "--raw").out
    assert finding["title"] in cli("show", finding["id"]).out
    assert cli("show", "0123456789").status == 2


def test_a_target_is_named_by_its_handshake(cli, store_server):
    report = json.loads(cli("check", "--json", "-", "--", *store_server.build_command()).out)
    assert (report["project"], report["suite"]["server"]["name"]) == ("store", "store")


def test_a_report_on_standard_output_is_utf_8_in_any_locale(cli, write_suite):
    cli("check", write_suite(personas=[PERSONA | {"name": "Zoë"}]))
    command = [sys.executable, "-m", "hubbub_cli", "show", "--json", "-"]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=False)
    assert json.loads(result.stdout)["suite"]["personas"][0]["name"] == "Zoë"


def test_a_failed_start_is_not_retried_for_each_client(cli, tmp_path):
    start_log = tmp_path / "starts"
    result = cli("check", "--", sys.executable, "-c", f"open({str(start_log)!r}, 'a').write('x'); exit('no SHOP_KEY')")
    # The second start is the retry without server/discover, which crashes some older servers.
    assert (result.status, start_log.read_text()) == (1, "xx")
    assert "no SHOP_KEY" in result.out


def test_a_server_without_read_only_tools_is_inconclusive(cli, store_server):
    result = cli("check", "--", *store_server.build_command("without-annotations"))
    assert (result.status, store_server.get_called_tools()) == (3, [])


def test_a_run_without_a_model_is_rejected(cli, write_suite, store_server):
    result = cli("run", write_suite(model=None))
    assert result.status == 2
    assert "no model is named" in result.err
    assert not store_server.get_received_params("initialize")


def test_resuming_with_a_larger_budget_runs_the_remaining_conversations(cli, write_suite, model):
    first_report = json.loads(
        cli("run", write_suite(repeats=12, concurrency=1, budget={"tokens": 40_000}), "--json", "-").out
    )
    finished = [
        conversation for conversation in first_report["conversations"] if conversation["ending"] == "out-of-turns"
    ]
    assert 0 < len(finished) < 12
    assert "Raise `budget` in the suite, then `hubbub run --resume SUITE`" in cli("show").out
    resumed_report = json.loads(cli("run", "--resume", write_suite(budget={"tokens": 10**6}), "--json", "-").out)
    assert (resumed_report["verdict"], resumed_report["summary"]["total"]["success"]["count"]) == ("pass", 12)
    assert resumed_report["conversations"][: len(finished)] == finished
    assert "no work to resume" in cli("run", "--resume").err


@pytest.mark.parametrize(("answer", "expected_call_count"), [("y", 1), ("n", 0)])
def test_an_interactive_run_prompts_once_for_write_permission(
    cli, write_suite, model, store_server, monkeypatch, answer, expected_call_count
):
    model.call, model.arguments = "cancel_order", {"order_id": "ORD-1042"}
    answers = [answer]
    monkeypatch.setattr("hubbub_cli.run_launcher.is_interactive", lambda: True)
    monkeypatch.setattr("builtins.input", answers.pop)
    assert "These tools may write: cancel_order" in cli("run", write_suite()).err
    assert store_server.get_called_tools().count("cancel_order") == expected_call_count


def test_the_demo_finds_the_boards_faults_and_one_is_in_a_single_client(cli, model, monkeypatch):
    monkeypatch.setenv("HUBBUB_MODEL", model.name)
    model.call, model.arguments = "list_tasks", {}
    result = cli("demo")
    assert result.status == 0
    assert result.out.count("★ 5 ") >= 6
    assert "hubbub serve" in result.out
    findings = {finding["kind"]: finding for finding in json.loads(cli("show", "--json", "-").out)["findings"]}
    assert findings["result-hidden"]["clients"] == ["copilot-vscode"]
    assert findings["error-as-success"]["tool"] == "complete_task"
    assert (findings["argument-ignored"]["tool"], findings["argument-ignored"]["confidence"]) == (
        "show_board",
        "reproduced",
    )
