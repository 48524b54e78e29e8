"""Findings that cover several tools.

Such a finding has one member for each tool. Dismissals, baselines, replays and resolution apply to members, so a tool
that becomes affected later inherits nothing from the others.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import select, update

from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.findings.ranking import get_severity_rank
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding, FindingMember

GROUPABLE_CONDITION = DetectionRow.tool.is_not(None) & DetectionRow.category.is_(None) & ~DetectionRow.is_consequence
"""Selects the detections that can be members of a finding."""


def split_finding(finding: Finding, members: Iterable[FindingMember] | None = None) -> list[Finding]:
    """Return a single-tool finding for each of `members`, by default `finding.members`, or else `finding` itself."""
    overrides: dict[str, object] = {"members": [], "unverified_members": []}
    return [
        finding.model_copy(update={**dict(member), **overrides, "tools": [member.tool]})
        for member in (finding.members if members is None else members)
    ] or [finding]


def apply_members(finding: Finding, members: Sequence[FindingMember]) -> Finding:
    """Return a copy of `finding` that covers `members`. Its text is that of the most severe undismissed member."""
    members = sorted(members, key=lambda member: (member.dismissed is not None, get_severity_rank(member.severity)))
    primary = members[0]
    other_count = sum((member.dismissed is None) == (primary.dismissed is None) for member in members[1:])
    other_tools = format_count(other_count, "other tool")
    return finding.model_copy(
        update={
            **{name: getattr(primary, name) for name in ("severity", "detail", "replay", "hypotheses")},
            "tool": primary.tool if len(members) == 1 else None,
            "tools": sorted(member.tool for member in members),
            "members": members,
            "title": f"{primary.title} (also in {other_tools})" if other_count else primary.title,
            "fix": f"{primary.fix} Make the equivalent change in the {other_tools}." if other_count else primary.fix,
            "dismissed": primary.dismissed,
        }
    )


def exclude_superseded_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Omit each finding that was stored for one tool and is now a member of another of `findings`."""
    member_fingerprints = {
        member.fingerprint for finding in findings for member in (*finding.members, *finding.unverified_members)
    }
    return [finding for finding in findings if finding.fingerprint not in member_fingerprints]


def unify_shared_causes(session: Session, run_id: str) -> None:
    """Assign all detections of one fingerprint in the run to one finding.

    Traces can give one tool's fault different `shared_cause` values, since clients and providers word it differently.
    The check's value takes precedence.
    """
    columns = (DetectionRow.root_fingerprint, DetectionRow.finding, ConversationRow.kind)
    query = select(*columns).join_from(DetectionRow, ConversationRow).distinct()
    rows = session.execute(query.where(DetectionRow.run_id == run_id, GROUPABLE_CONDITION))
    findings_by_root: dict[str, list[str]] = {}
    for root, finding, _ in sorted(rows, key=lambda row: (row.kind != ConversationKind.CHECK, row.finding)):
        findings_by_root.setdefault(root, []).append(finding)
    for root, findings in findings_by_root.items():
        if len(set(findings)) > 1:
            statement = update(DetectionRow).where(DetectionRow.run_id == run_id, DetectionRow.root_fingerprint == root)
            session.connection().execute(statement.values(finding=findings[0]))
