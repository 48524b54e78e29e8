"""Determines what must run, without the finding occurring, for an open finding to be resolved."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow, OccurrenceRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.lifecycle import FindingLifecycle, RunObservation
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding
from hubbub.schemas.runs import RunKind


@dataclass(frozen=True)
class ResolutionRequirements:
    check_clients: list[str]
    """The clients under which a check must test for the finding."""
    conversation_counts: Counter[str]
    """The number of exposed conversations that each client needs."""


def compute_resolution_requirements(session: Session, finding: Finding) -> ResolutionRequirements:
    """Replay the finding's history, and return the evidence that it still lacks. A resolved finding lacks none."""
    query = select(OccurrenceRow).join(RunRow).where(OccurrenceRow.finding_id == finding.id)
    history = session.scalars(query.where(RunRow.kind != RunKind.TRIAL)).all()
    steps = [(at, entry) for entry in history for at in {entry.since, entry.at}]
    lifecycle = FindingLifecycle(finding.kind)
    for _, entry in sorted(steps, key=lambda step: step[0]):
        if entry.seen or lifecycle.is_open:
            lifecycle.apply_observation(RunObservation.from_stored_json(entry.observation))
    # The key of a finding that is not client-specific is empty, and any affected client can supply its evidence.
    default_client = max(finding.clients, key=lambda client: _count_affected(finding, client), default="spec")
    return ResolutionRequirements(
        sorted(key or default_client for key in lifecycle.deterministic_clients),
        Counter({key or default_client: count for key, count in lifecycle.count_required_conversations().items()}),
    )


def load_affected_goals(session: Session, finding: Finding) -> set[tuple[str | None, str]]:
    """Return the current persona name and the goal or prompt text of each planned conversation with `finding`."""
    runs = select(OccurrenceRow.run_id).join(RunRow).where(RunRow.kind == RunKind.RUN)
    query = select(
        ConversationRow.project_id, ConversationRow.created, ConversationRow.persona, ConversationRow.goal
    ).join(DetectionRow, DetectionRow.conversation_id == ConversationRow.id)
    query = query.where(
        DetectionRow.run_id.in_(runs.where(OccurrenceRow.finding_id == finding.id, OccurrenceRow.seen)),
        (DetectionRow.finding == finding.fingerprint) | (DetectionRow.root_fingerprint == finding.fingerprint),
        ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS),
    )
    if not (rows := session.execute(query.distinct()).all()):
        return set()
    renames = load_persona_renames(session, rows[0].project_id)
    return {(renames.get_current_name(row.persona, row.created), row.goal) for row in rows}


def _count_affected(finding: Finding, client: str) -> int:
    return finding.by_client[client].count if client in finding.by_client else 0
