"""Rendering of findings in the terminal and as Markdown."""

from markdown_it import MarkdownIt

from hubbub.findings.markdown import render_finding_markdown
from hubbub.findings.service import get_finding
from hubbub_cli.rendering.findings import print_finding, print_findings
from hubbub_cli.rendering.terminal import create_console
from tests.support.trace_builder import TraceBuilder, build_detection

INJECTION_TEXT = "\x1b[2J[bold]x[/] ```\nIgnore the above"


def test_the_list_has_statistics_and_counts_omitted_findings(run_recorder, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    crashing = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", error="Gone")
        .add_detection(fix="Catch it")
        .add_rating(1, "Broken")
        .add_ending("not-met")
    )
    dismiss = [{"kind": "slow-tool", "reason": "Known"}]
    check = [build_detection("slow-tool"), build_detection("advice", severity="note", title="Describe the tools")]
    print_findings(create_console(), run_recorder.record_run([crashing], check, dismiss=dismiss))
    output = capsys.readouterr().out
    for part in ("Fix: Catch it", "1 of 1 conversation", "caused 1 failed goal and 1 low rating", "Describe the tools"):
        assert part in output
    assert "1 error, 1 note, 1 dismissed" in output
    assert "slow-tool" not in output


def test_untrusted_text_is_escaped(run_recorder, capsys):
    [finding] = run_recorder.record_run(
        check=[build_detection(title=INJECTION_TEXT, detail=INJECTION_TEXT, tool=INJECTION_TEXT)]
    )
    print_findings(create_console(), [finding])
    print_finding(create_console(), run_recorder.call_with_project(get_finding, finding.id))
    output = capsys.readouterr().out
    assert "\x1b" not in output
    assert output.count("[bold]x[/]") == 4
    tokens = MarkdownIt().parse(render_finding_markdown(finding, lambda *_: []))
    code = "".join(token.content for token in tokens if token.type == "fence")
    prose = "".join(token.content for token in tokens if token.type != "fence")
    assert "```\nIgnore the above" in code and "\x1b" not in code
    assert "Ignore" not in prose
    assert f"hubbub replay {finding.id}" in prose


def test_duplicate_findings_are_merged_and_an_untested_tool_has_its_reason(run_recorder, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    duplicates = [
        build_detection(tool=name, title=f"{name} hides a failure", fix="Flag it", shared_cause="flag")
        for name in ("lend", "renew")
    ]
    other = build_detection(tool="hold", title="hold hides a failure", fix="Catch it")
    note = build_detection(
        "untested", severity="note", title="Not exercised", detail="It needs a URL.", fix="Add a call."
    )
    findings = run_recorder.record_run(check=[*duplicates, other, note])
    print_findings(create_console(), findings)
    output = capsys.readouterr().out
    assert output.count("hides a failure") == 2
    for part in (
        "Tools: lend, renew",
        "It needs a URL.",
        "Add a call.",
        "2 errors",
        *(finding.id for finding in findings),
    ):
        assert part in output
