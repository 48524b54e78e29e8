"""The pytest plugin, in nested pytest sessions."""

import subprocess
import sys
import tomllib

import pytest

from hubbub.suite_files.loader import dump_suite
from tests.docs.manual import ROOT, get_code_blocks
from tests.support.runs import PERSONA, build_suite

PLUGIN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]["hubbub"]


class ReportCollector:
    def __init__(self):
        self.reports = {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.reports[report.nodeid.partition("::")[2]] = report

    def get_outcomes(self):
        return {name: report.outcome for name, report in self.reports.items()}


@pytest.fixture
def run_pytest(tmp_path, monkeypatch, database):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run_session(*arguments):
        collector = ReportCollector()
        options = ["-p", PLUGIN, "-p", "no:faulthandler", "-s", "--assert=plain", "--import-mode=importlib"]
        pytest.main([*options, "--strict-markers", *arguments], plugins=[collector])
        return collector

    return run_session


def test_loading_the_plugin_imports_no_other_module():
    script = (
        f"import pytest, sys; before = set(sys.modules); import {PLUGIN}; print(*sorted(set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["hubbub_sdk", PLUGIN]


def test_the_manuals_example_passes(run_pytest, store_server, model, tmp_path):
    (tmp_path / "hubbub.yaml").write_text(dump_suite(build_suite(store_server.build_stdio_server(), max_turns=1)))
    (tmp_path / "test_server.py").write_text(get_code_blocks("docs/python.md", "python")[0])
    assert list(run_pytest().get_outcomes().values()) == ["passed", "passed"]


def test_a_named_suite_is_collected_and_runs_only_the_selected_items(run_pytest, store_server, model, tmp_path):
    model.call, model.arguments = "search_orders", {"query": "lamp"}
    goals = [{"want": f"Use {tool}", "expect": {"calls": [tool]}} for tool in ("search_orders", "track_parcel")]
    suite = build_suite(
        store_server.build_stdio_server(),
        max_turns=1,
        calls=[{"tool": "list_orders"}, {"tool": "get_order", "arguments": {"order_id": "missing"}}],
        prompts=[{"say": "Find the lamp", "calls": ["search_orders"]}, {"say": "Thanks", "calls": []}],
        personas=[PERSONA | {"name": "Buyer", "goals": goals}],
    )
    (tmp_path / "hubbub.yaml").write_text(dump_suite(suite))

    without_model = run_pytest("hubbub.yaml", "-m", "not hubbub_model")
    expected = {"verdict": "passed", "call[1-list_orders]": "passed", "call[2-get_order]": "failed"}
    assert without_model.get_outcomes() == expected
    assert 'Call: get_order {"order_id": "missing"}' in without_model.reports["call[2-get_order]"].longreprtext
    assert not model.requests

    (tmp_path / "pytest.ini").write_text("[pytest]\nhubbub_suites = hubbub.yaml\n")
    with_model = run_pytest("-m", "hubbub_model")
    assert with_model.get_outcomes() == {
        "prompt[1-Find the lamp]": "passed",
        "prompt[2-Thanks]": "skipped",  # An xfail, because the suite has no floor for prompts.
        "goal[1-Buyer: Use search_orders]": "passed",
        "goal[2-Buyer: Use track_parcel]": "failed",
    }
    assert "User: " in with_model.reports["goal[2-Buyer: Use track_parcel]"].longreprtext
