"""Formats a finding's statistics as text for the terminal, pages and reports."""

from hubbub.core.text import format_count
from hubbub.schemas.findings import Finding

MAX_TOP_CAUSES = 5
"""How many findings a run's page and terminal summary show with their proof and fix."""
_LOSS_LABELS = {"call": "the call", "tool": "the tool", "server": "the whole server", "chat": "the whole chat"}


def describe_frequency(finding: Finding) -> str:
    """Return text such as "12 of 40 conversations (18 to 45%), and the check"."""
    rate = finding.affected
    if not rate.of:
        return "found by the check"
    low, high = rate.interval
    share = f"{rate.count:,} of {format_count(rate.of, 'conversation')} ({low * 100:.0f} to {high:.0%})"
    if finding.measured_in and finding.measured_in.number:
        share += f" in run {finding.measured_in.number}"
    return f"{share}, and the check" if finding.in_check else share


def describe_consequences(finding: Finding) -> str | None:
    counts = ((finding.failed_goals, "failed goal"), (finding.low_ratings, "low rating"))
    return " and ".join(format_count(count, noun) for count, noun in counts if count) or None


def describe_impact(finding: Finding) -> str:
    """Return text such as "hurt 3 users; caused 2 failed goals; cost 9 calls", or an empty string."""
    consequences, cost = describe_consequences(finding), finding.cost and finding.cost.format_summary()
    parts = (
        finding.hurt and f"hurt {format_count(finding.hurt, 'user')}",
        consequences and f"caused {consequences}",
        cost and f"cost {cost}",
    )
    return "; ".join(part for part in parts if part)


def describe_proof(finding: Finding) -> str:
    if finding.trial:
        prefix = "A model's judgement. " if finding.confidence == "judged" else ""
        return prefix + finding.trial.summary
    if finding.confidence == "reproduced":
        return "Confirmed by an experiment." if finding.hypotheses else "Reproduced on a new connection."
    if finding.confidence == "observed":
        return "Observed in a trace."
    return "A model's judgement, which no experiment has confirmed."


def describe_segments(finding: Finding) -> list[str]:
    return [
        f"only with the {association.dimension} {association.value}: "
        f"{association.within.count:,} of {association.within.of:,}, "
        f"against 0 of {association.elsewhere.of:,} with others"
        for association in finding.confined
    ]


def describe_tools(finding: Finding) -> str | None:
    """Return text such as "get_order, list_orders (dismissed)", or None if `finding` has fewer than two members."""
    names = sorted(
        f"{member.tool} (dismissed)" if member.dismissed and not finding.dismissed else member.tool
        for member in finding.members
    )
    return ", ".join(names) if len(names) > 1 else None


def describe_loss(finding: Finding) -> str | None:
    return finding.lost and _LOSS_LABELS[finding.lost]
