"""The scripts of the GitHub action, executed as a GitHub runner executes them, and the examples."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from hubbub.runs.plan import count_planned_conversations
from hubbub.suite_files.loader import dump_suite, load_suite
from hubbub_workers.mcp_client.process_launch import build_process_environment
from tests.support.programs import find_program
from tests.support.runs import build_suite

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SCRIPTS = [step for step in ACTION["runs"]["steps"] if "run" in step]


@pytest.fixture
def run_action(tmp_path):
    """The install step reuses this virtual environment, as it does when a job uses the action twice."""
    (tmp_path / "hubbub").symlink_to(sys.prefix)
    output, summary = tmp_path / "output", tmp_path / "summary"
    files = {
        "GITHUB_OUTPUT": output,
        "GITHUB_STEP_SUMMARY": summary,
        "RUNNER_TEMP": tmp_path,
        "GITHUB_ACTION_PATH": ROOT,
    }

    def run(python=sys.executable, **inputs):
        values = {
            f"inputs.{name}": inputs.get(name, spec.get("default", "")) for name, spec in ACTION["inputs"].items()
        }
        values["steps.python.outputs.python-path"] = str(python)
        output.write_text("")
        summary.write_text("")
        for step in SCRIPTS:
            env = {name: values[re.fullmatch(r"\$\{\{ (.*) }}", value)[1]] for name, value in step["env"].items()}
            command = [find_program("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            result = subprocess.run(command, env=os.environ | files | env, cwd=tmp_path, capture_output=True, text=True)
            if result.returncode:
                break
        return SimpleNamespace(
            status=result.returncode, log=result.stdout, output=output.read_text(), summary=summary.read_text()
        )

    return run


def test_no_expression_is_interpolated_into_a_script():
    workflow = yaml.safe_load((ROOT / "examples/workflow.yml").read_text())
    steps = workflow["jobs"]["swarm"]["steps"]
    assert not [step for step in SCRIPTS + steps if "${{" in step.get("run", "")]
    assert next(step for step in steps if step.get("id") == "hubbub")["with"].keys() <= ACTION["inputs"].keys()


def test_the_action_fails_on_new_failures_and_writes_the_reports(run_action, cli, store_server, tmp_path):
    suite, reports = "-my $(touch marked) suite.yaml", "out put; touch marked"
    calls = [{"tool": "get_order", "arguments": {"order_id": order_id}} for order_id in ("old", "new")]
    server = store_server.build_stdio_server(tools=["get_order"])
    (tmp_path / suite).write_text(dump_suite(build_suite(server, calls=calls[:1])))
    cli("check", tmp_path / suite, "--json", tmp_path / reports / "report.json")
    (tmp_path / suite).write_text(dump_suite(build_suite(server, calls=calls)))
    result = run_action(
        command="check", suite=suite, reports=reports, clients="cursor", baseline=f"{reports}/report.json"
    )
    assert (result.status, result.output) == (1, "verdict=fail\n"), result.log
    assert re.search(r"❌ Failed.*New failures.*new.*Also in the baseline.*old", result.summary, re.DOTALL)
    assert re.fullmatch(r"::stop-commands::(\w{32})\n.*FAIL.*\n::\1::\n", result.log, re.DOTALL)
    assert sorted(path.name for path in (tmp_path / reports).iterdir()) == ["junit.xml", "report.json", "summary.md"]
    assert json.loads((tmp_path / reports / "report.json").read_text())["suite"]["clients"] == ["cursor"]
    assert not (tmp_path / "marked").exists()


def test_both_steps_put_libpython_on_the_library_path(run_action, tmp_path, monkeypatch):
    python, log_path = tmp_path / "python/bin/python", tmp_path / "library-paths"
    python.parent.mkdir(parents=True)
    # A stub for the interpreter, and as `python -m venv DIRECTORY` installs itself as pip and hubbub.
    python.write_text(f"""#!/bin/sh
        echo "$LD_LIBRARY_PATH" >> {log_path}
        [ "$2" != venv ] || {{ mkdir -p "$3/bin"; cp "$0" "$3/bin/pip"; cp "$0" "$3/bin/hubbub"; }}
    """)
    python.chmod(0o755)
    (tmp_path / "hubbub").unlink()
    monkeypatch.setenv("LD_LIBRARY_PATH", "/job/lib")
    assert run_action(python=python).status == 0
    assert log_path.read_text().split() == [f"{tmp_path}/python/lib:/job/lib"] * 4
    assert "LD_LIBRARY_PATH" not in build_process_environment({})


def test_the_action_rejects_other_subcommands(run_action):
    result = run_action(command="serve")
    assert (result.status, result.output, result.summary) == (2, "", "")


def test_the_example_suite_loads_and_its_server_passes_the_check(cli, monkeypatch):
    path = ROOT / "examples/library/hubbub.yaml"
    assert count_planned_conversations(load_suite(path)) == 30
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    report = json.loads(cli("check", path, "--clients", "spec", "--json", "-").out)
    assert [case["status"] for case in report["gate"]["cases"] if case["group"] == "call"] == ["passed", "passed"]
    assert report["verdict"] == "pass"
    assert [finding["title"] for finding in report["findings"] if finding["severity"] != "note"] == []
