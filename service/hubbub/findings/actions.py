"""Which commands apply to a finding. Pages and prompts recommend only those."""

from hubbub.schemas import finding_kinds
from hubbub.schemas.findings import Finding


def is_conversation_finding(finding: Finding) -> bool:
    """Whether only a conversation can show `finding`, so that repeating its calls would prove nothing."""
    is_untested_design = finding.kind in finding_kinds.DESIGN_KINDS and not finding.hypotheses
    return finding.kind in finding_kinds.CONVERSATION_KINDS or finding.confidence == "judged" or is_untested_design


def can_pin_finding(finding: Finding) -> bool:
    if finding.kind in finding_kinds.CONVERSATION_KINDS:
        return finding.kind != "missing-capability"
    if is_conversation_finding(finding):
        return finding.kind == "ambiguous-tools" or any("never_returns" in step for step in finding.replay)
    return (
        bool(finding.replay)
        and not finding.hypotheses
        and finding.kind != "check-failed"
        and finding.severity != "note"
    )


def list_finding_commands(finding: Finding) -> list[str]:
    """Return a sentence for each command that helps to fix `finding`, or to verify a fix."""
    if finding.kind in finding_kinds.NOTE_KINDS:
        return []
    commands = (
        ("fix", finding.kind in finding_kinds.DESCRIPTION_KINDS, "tries new descriptions"),
        ("replay", not is_conversation_finding(finding), "exits with 0 once the fault is gone"),
        ("run --finding", True, "tests it again, and reports whether it is resolved"),
    )
    return [f"`hubbub {name} {finding.id}` {effect}." for name, is_applicable, effect in commands if is_applicable]
