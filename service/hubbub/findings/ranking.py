"""Ranks findings by the share of users that they affect."""

from collections.abc import Iterable

from hubbub.schemas import finding_kinds
from hubbub.schemas.findings import Finding

ERROR_BASE_WEIGHT = 0.1
"""An error that affected no user ranks as if it had affected this share of them."""
DATA_HARM_WEIGHT = 1
"""A confirmed exposure or lost write ranks as if it had affected every user."""
UNNOTICED_FAULT_WEIGHT = 0.5
"""The weight of a conversation in which a confirmed read or design fault occurred without hurting the user."""
SMOOTHING_CONVERSATION_COUNT = 10
"""Added to the conversation count, so that 1 affected user of 1 does not dominate the ranking."""
_SEVERITY_RANKS = {"error": 0, "warning": 1, "note": 2}
_LOSS_RANKS = {"chat": 0, "server": 1, "tool": 2, "call": 3, None: 4}


def compute_finding_weight(finding: Finding, conversation_count: int) -> float:
    if finding.severity == "note":
        return 0
    user_count: float = finding.hurt
    if finding.confidence == "judged":
        user_count /= 2
    elif finding.kind in (*finding_kinds.READ_KINDS, *finding_kinds.DESIGN_KINDS):
        user_count += (finding.affected.count - finding.hurt) * UNNOTICED_FAULT_WEIGHT
    share = user_count / (conversation_count + SMOOTHING_CONVERSATION_COUNT)
    if finding.kind in finding_kinds.DATA_HARM_KINDS and finding.confidence != "judged":
        share += DATA_HARM_WEIGHT
    return share + ERROR_BASE_WEIGHT * (finding.severity == "error")


def get_severity_rank(severity: str) -> int:
    """Return the sort rank of `severity`. A lower rank is more severe."""
    return _SEVERITY_RANKS[severity]


def rank_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Failed goals and low ratings name no cause, so they follow all other errors and warnings."""

    def get_sort_key(finding: Finding) -> tuple[object, ...]:
        closed_keys = (finding.dismissed is not None, finding.state == "resolved")
        impact_keys = (-finding.hurt, _LOSS_RANKS[finding.lost], -finding.affected.count, -len(finding.clients))
        return (
            *closed_keys,
            finding.severity == "note",
            finding.kind in finding_kinds.OUTCOME_KINDS,
            -finding.weight,
            get_severity_rank(finding.severity),
            finding.confidence == "judged",
            *impact_keys,
            finding.kind,
            finding.tool or "",
            finding.id,
        )

    return sorted(findings, key=get_sort_key)
