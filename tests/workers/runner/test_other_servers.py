import json
import sys

import pytest

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.events import ToolResultEvent
from tests.servers import payroll as payroll_module
from tests.servers.payroll import TOKENS, Payroll, serve_payroll
from tests.support.scripted_model import build_tool_call, get_tool_names

HEADERS = {"Authorization": f"Bearer {TOKENS['clerk']}"}
SLIP = {"slipId": 7}


@pytest.fixture
def archive():
    """The other server. Its tools have the same names as the tested server's."""
    with serve_payroll(Payroll()) as archive:
        yield archive


@pytest.fixture
def run_beside(run_suite, archive, model):
    def run(*called_names, expect=None, other_fields=None, server_name="payroll", kind="run", **fields):
        pending_calls = [build_tool_call(name, SLIP) for name in called_names]
        model.script = lambda body: pending_calls.pop(0) if body.get("tools") and pending_calls else None
        other = {"name": "archive", "url": archive.url, "headers": HEADERS, **(other_fields or {})}
        persona = {"name": "Clerk", "about": "Busy.", "goals": [{"want": "Read payslip 7", "expect": expect}]}
        fields = {"clients": ["copilot-vscode"], "max_turns": 1, "personas": [persona], **fields}
        with serve_payroll(Payroll()) as payroll:
            server = {"name": server_name, "url": payroll.url, "headers": HEADERS}
            return run_suite(server, kind, other_servers=[other], **fields)

    return run


def list_problems(run):
    return [finding for finding in run.report.findings if finding.severity != "note"]


def test_a_goal_can_need_tools_of_both_servers(run_beside, archive):
    expect = {"calls": [{"tool": "archive/getSlip", "arguments": SLIP}, "getSlip"]}
    run = run_beside("mcp_archive_getSlip", "mcp_payroll_getSlip", expect=expect)
    assert (run.conversations[0].outcome, run.report.run.verdict, list_problems(run)) == ("met", "pass", [])
    assert archive.calls == [("clerk", "getSlip")]


def test_a_request_that_goes_to_the_other_server_is_reported(run_beside):
    [finding] = list_problems(run_beside("mcp_archive_getSlip", expect={"calls": ["getSlip"]}))
    assert (finding.kind, finding.tool) == ("rival-tool-preferred", "getSlip")
    assert "archive/getSlip" in finding.title


@pytest.mark.parametrize(("writes", "status"), [("deny", "blocked"), (["approveSlip"], "other-server")])
def test_the_other_server_has_its_own_write_guard(run_beside, archive, writes, status):
    run = run_beside("mcp_archive_approveSlip", other_fields={"writes": writes})
    assert run.get_events(ToolResultEvent)[0].status == status
    assert ("approvedBy" in archive.slips[7]) == (writes != "deny")


def test_a_write_to_the_other_server_is_listed(run_beside):
    run = run_beside("mcp_archive_getSlip", "mcp_archive_approveSlip", other_fields={"writes": "allow"})
    [record] = run.report.writes.records
    assert (record.effect, record.label, record.tools) == ("changed", "slip 7 on archive", ["approveSlip"])


def test_the_other_servers_faults_are_not_findings(run_beside):
    # The archive answers this caller's approval with HTTP 403.
    other_fields = {"headers": {"Authorization": f"Bearer {TOKENS['ana']}"}, "writes": "allow"}
    run = run_beside("mcp_archive_approveSlip", expect={"calls": ["archive/approveSlip"]}, other_fields=other_fields)
    assert (run.conversations[0].outcome, list_problems(run)) == ("unknown", [])


def test_an_other_server_that_cannot_be_reached_is_named_and_nothing_passes(run_beside):
    run = run_beside(other_fields={"headers": {}})
    assert (run.report.run.verdict, list_problems(run)) == ("inconclusive", [])
    assert any("other server archive" in finding.detail for finding in run.report.findings)


def test_names_clash_only_in_a_client_that_shortens_the_servers_names(run_beside):
    names = {"server_name": "company-payroll", "other_fields": {"name": "company-payroll-archive"}}
    problems = list_problems(run_beside(kind="check", clients=["copilot-vscode", "claude-code"], **names))
    assert [(finding.tools, finding.kind, finding.clients) for finding in problems] == [
        (["approveSlip", "getSlip"], "tool-name-rejected", ["copilot-vscode"])
    ]


def test_the_total_decides_the_cap_and_the_deferral(run_beside, archive, model):
    archive.extra_tool_count = 90
    capped = {"name": "capped", "extends": "claude-code", "deferral": None, "tool_cap": {"limit": 40}}
    run = run_beside(kind="check", clients=["capped"], profiles=[capped])
    [finding] = list_problems(run)
    assert (finding.kind, finding.severity) == ("tools-hidden", "warning")
    assert "94 tools (92 from other servers)" in finding.detail

    run = run_beside("mcp_payroll_getSlip")
    assert "mcp_payroll_getSlip" not in get_tool_names(next(body for body in model.requests if body.get("tools")))
    assert any("behind a search" in finding.title for finding in run.report.findings)


def test_a_misspelled_tool_of_the_other_server_does_not_pass(run_beside):
    run = run_beside("mcp_payroll_getSlip", expect={"never": ["archive/aproveSlip"]})
    assert run.report.run.verdict != "pass"
    assert any("archive/approveSlip" in finding.detail for finding in run.report.findings)


def test_an_other_server_can_be_started_by_hubbub(run_beside, store_server):
    other_fields = {
        "start": store_server.build_command("--http=${hubbub.port}"),
        "url": "http://127.0.0.1:${hubbub.port}/mcp",
    }
    run = run_beside("mcp_archive_search_orders", other_fields=other_fields)
    assert run.get_events(ToolResultEvent)[0].other_tool == "archive/search_orders"


def test_servers_need_distinct_names(run_beside):
    with pytest.raises(InvalidInputError, match="2 servers are named 'archive'"):
        run_beside(server_name="archive")


def test_other_servers_come_from_a_config_file_and_a_clash_can_be_replayed(cli, tmp_path):
    entry = {"command": sys.executable, "args": ["-S", payroll_module.__file__]}
    (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"payroll": entry, "archive": entry}}))
    arguments = ("--config", config, "--server", "payroll", "--other-servers", "all")

    cli("check", *arguments, "--clients", "spec", "--json", tmp_path / "report.json")

    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    clash = next(finding for finding in findings if "clashes with another server" in finding["title"])
    assert cli("replay", clash["id"]).status == 1
