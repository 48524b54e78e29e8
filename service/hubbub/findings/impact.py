"""Keeps a finding's last measured impact when a later check, which has no conversations, detects it again."""

from hubbub.findings.aggregation import MAX_EXAMPLES
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding, RunReference

_IMPACT_FIELDS = ("affected", "by_client", "confined", "failed_goals", "low_ratings", "hurt", "quotes", "cost")


def apply_measured_impact(latest: Finding, measured: Finding) -> Finding:
    """Return `latest` with the counts, quotes, rank and example conversations of the earlier `measured`."""
    conversation_evidence = [item for item in measured.evidence if item.kind in ConversationKind.USER_AND_PROMPT_KINDS]
    return latest.model_copy(
        update={
            **{name: value for name, value in measured if name in _IMPACT_FIELDS and value},
            "weight": max(latest.weight, measured.weight),
            "evidence": [*latest.evidence[:2], *conversation_evidence][:MAX_EXAMPLES],
            "contrast": latest.contrast or measured.contrast,
            "measured_in": RunReference(id=measured.run_id, number=measured.run_number),
        }
    )
