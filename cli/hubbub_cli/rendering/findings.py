"""Prints findings."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from hubbub.core.json_codec import format_json
from hubbub.core.text import format_count, truncate_with_ellipsis
from hubbub.findings import descriptions
from hubbub.findings.actions import list_finding_commands
from hubbub.schemas.findings import Evidence, Finding, FindingDetail, FindingHistoryEntry
from hubbub_cli.rendering.terminal import escape_text

MAX_NOTES = 8
MAX_LISTED_CLIENTS = 4
MAX_REASON_LINES = 3
MAX_TOOL_LIST_CHARS = 400
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "dim"}


def print_findings(console: Console, findings: Sequence[Finding]) -> None:
    """Print the highest-ranked findings in full, the others, the suspected and the notes briefly, then the counts."""
    active_findings = [finding for finding in findings if not finding.dismissed]
    errors_and_warnings = [finding for finding in active_findings if finding.severity != "note"]
    notes = [finding for finding in active_findings if finding.severity == "note" and not finding.suspected]
    suspected = [finding for finding in active_findings if finding.suspected]
    for finding in errors_and_warnings[: descriptions.MAX_TOP_CAUSES]:
        _print_rows(console, [(_format_severity(finding), _format_finding_summary(finding))])
        console.print()
    if summarized_findings := [*errors_and_warnings[descriptions.MAX_TOP_CAUSES :], *notes[:MAX_NOTES]]:
        _print_rows(
            console, [(_format_severity(finding), _format_finding_line(finding)) for finding in summarized_findings]
        )
        console.print()
    if suspected:
        console.print("Suspected, and not confirmed", style="bold")
        _print_rows(console, [(Text(), _format_finding_line(finding)) for finding in suspected[:MAX_NOTES]])
        console.print()
    console.print(_format_finding_counts(findings))


def print_finding(console: Console, finding: Finding) -> None:
    console.print(Text.assemble(_format_severity(finding), "  ", escape_text(finding.title, "bold")))
    console.print(escape_text(" · ".join(_get_finding_tags(finding)), "dim"))
    console.print()
    console.print(escape_text(finding.detail))
    console.print()
    rows = ((label, [line for line in lines if line]) for label, lines in _iter_detail_rows(finding))
    _print_rows(
        console, [(Text(label, "dim"), escape_text("\n".join(lines))) for label, lines in rows if lines], width=10
    )


def _print_rows(console: Console, rows: list[tuple[Text, Text]], width: int = 7) -> None:
    """Print labelled rows with a hanging indent. A Rich table would pad each line with spaces."""
    for label, text in rows:
        for line_index, line in enumerate(text.wrap(console, max(console.width - width - 2, 20), overflow="fold")):
            line.rstrip()
            margin = Text.assemble(label, " " * (width - len(label))) if line_index == 0 else " " * width
            console.print(Text.assemble(margin, "  ", line), soft_wrap=True)


def _format_severity(finding: Finding) -> Text:
    return Text(finding.severity, _SEVERITY_STYLES[finding.severity])


def _format_finding_line(finding: Finding) -> Text:
    """Return the title and the ID and, for an untested tool, also the reason and the fix."""
    heading = Text.assemble(escape_text(finding.title), (f"  {finding.id}", "dim"))
    if finding.suspected:
        return Text("\n").join([heading, escape_text(finding.suspected, "dim")])
    if finding.kind != "untested":
        return heading
    detail_lines = [*finding.detail.splitlines()[:MAX_REASON_LINES], finding.fix]
    return Text("\n").join([heading, *(escape_text(line, "dim") for line in detail_lines if line)])


def _format_finding_summary(finding: Finding) -> Text:
    clients = finding.clients
    client_label = ", ".join(clients) if len(clients) <= MAX_LISTED_CLIENTS else f"{len(clients)} clients"
    loss = descriptions.describe_loss(finding)
    tools = descriptions.describe_tools(finding)
    statistics = [
        f"{descriptions.describe_frequency(finding)}, under {client_label}",
        loss and f"loses {loss}",
        descriptions.describe_impact(finding),
    ]
    lines = [
        escape_text(finding.title, "bold"),
        escape_text(finding.detail),
        Text.assemble(("Proof: ", "green"), descriptions.describe_proof(finding)),
        *(
            escape_text(f"“{quote}”", "italic")
            for quote in finding.quotes[:2]
            if quote[:60] not in finding.title + finding.detail
        ),
        *([escape_text(f"Tools: {truncate_with_ellipsis(tools, MAX_TOOL_LIST_CHARS)}")] if tools else []),
        Text.assemble(("Fix: ", "green"), escape_text(finding.fix)),
        escape_text("; ".join([*filter(None, statistics), *descriptions.describe_segments(finding)]), "dim"),
        escape_text(" · ".join(_get_finding_tags(finding)), "dim"),
    ]
    return Text("\n").join(lines)


def _get_finding_tags(finding: Finding) -> list[str]:
    confidence = "judged by the built-in model (rough)" if finding.rough else finding.confidence
    return [tag for tag in (finding.id, finding.kind, f"blame: {finding.blame}", confidence, finding.state) if tag]


def _format_finding_counts(findings: Sequence[Finding]) -> str:
    active_findings = [finding for finding in findings if not finding.dismissed]
    severities = [finding.severity for finding in active_findings if not finding.suspected]
    parts = [
        format_count(severities.count(severity), severity) for severity in _SEVERITY_STYLES if severity in severities
    ]
    if severities.count("note") > MAX_NOTES:
        parts[-1] += f" ({MAX_NOTES} shown; --json has all)"
    if suspected_count := len(active_findings) - len(severities):
        parts.append(f"{suspected_count} suspected")
    if dismissed := len(findings) - len(active_findings):
        parts.append(f"{dismissed} dismissed")
    hint = ". `hubbub show ID` prints one with its evidence." if active_findings else "."
    return (", ".join(parts) or "No findings") + hint


def _iter_detail_rows(finding: Finding) -> Iterator[tuple[str, Sequence[str | None]]]:
    yield "Fix", [finding.fix]
    yield "Proof", [descriptions.describe_proof(finding)]
    yield "Commands", list_finding_commands(finding)
    yield "Suspected", [finding.suspected]
    yield "Cost", [finding.cost.format_summary()] if finding.cost else []
    yield "Tools", [descriptions.describe_tools(finding)]
    yield "Others", [f"{member.tool}: {member.detail} {member.fix}" for member in finding.members[1:]]
    yield "Untested", [", ".join(member.tool for member in finding.unverified_members)]
    yield "Dismissed", [f"{finding.dismissed.reason} (in the {finding.dismissed.by})"] if finding.dismissed else []
    yield "Lost", [descriptions.describe_loss(finding)]
    yield "Seen", [descriptions.describe_frequency(finding), *descriptions.describe_segments(finding)]
    rates = [f"{client}: {rate.count:,} of {rate.of:,}" for client, rate in finding.by_client.items()]
    yield "Clients", [*rates, ", ".join(client for client in finding.clients if client not in finding.by_client)]
    yield "Caused", [descriptions.describe_consequences(finding)]
    yield "Quotes", [f"“{quote}”" for quote in finding.quotes]
    yield (
        "Calls",
        [f"{call['tool']} {format_json(call['arguments'])[:500]}" for call in finding.replay],
    )
    yield "Evidence", [_format_evidence(evidence) for evidence in finding.evidence]
    yield "Passing", [_format_evidence(finding.contrast)] if finding.contrast else []
    yield (
        "History",
        [_format_history_entry(entry) for entry in finding.history[:10]] if isinstance(finding, FindingDetail) else [],
    )


def _format_evidence(evidence: Evidence) -> str:
    events = ", ".join(map(str, evidence.events))
    return f"{evidence.conversation} ({evidence.kind}, {evidence.client})" + (f": events {events}" if events else "")


def _format_history_entry(entry: FindingHistoryEntry) -> str:
    run = f"run {entry.run_number}" if entry.run_number else entry.run_kind
    rate = f" in {entry.affected.count:,} of {entry.affected.of:,}" if entry.affected.of else ""
    state_label = entry.state if entry.seen or entry.state == "resolved" else "not enough evidence to mark it resolved"
    return f"{entry.at:%Y-%m-%d} {run}: {'seen' if entry.seen or rate else 'not seen'}{rate}, {state_label}"
