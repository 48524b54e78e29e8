"""Starts a trial: one run with one budget, in which a job proposes descriptions and conversations then test them."""

from collections.abc import Collection

from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import get_finding
from hubbub.fixes.goal_split import GoalSplit, split_goals
from hubbub.projects.updates import accept_run_suite
from hubbub.reports.comparison.metrics import normalize_goal
from hubbub.runs.launch import load_runnable_suite
from hubbub.runs.plan import plan_conversations
from hubbub.runs.service import enqueue_conversations, launch_run
from hubbub.schemas import finding_kinds
from hubbub.schemas.findings import Finding
from hubbub.schemas.fixes import DescriptionEdit, FixCreate, FixJobInput
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Overlay, Suite, ToolOverlay


def start_trial(
    session: Session,
    project: ProjectRow,
    finding_id: str,
    suite: Suite,
    request: FixCreate,
    *,
    owner: str | None = None,
) -> RunRow:
    """Start a trial for a finding. `suite` must include its secrets. The caller imports `request.suite`."""
    finding = get_finding(session, project, finding_id)
    if finding.kind not in finding_kinds.DESCRIPTION_KINDS:
        raise ConflictError(
            f"new wording cannot fix a finding of kind {finding.kind}, "
            f"only {', '.join(finding_kinds.DESCRIPTION_KINDS)}"
        )
    split = split_goals(session, project.id, finding, suite)
    changes = {"clients": finding.clients, "repeats": request.repeats, "budget": request.budget or suite.budget}
    suite = suite.model_copy(update=changes)
    if not suite.resolve_role_models().assistant:
        original_suite = Suite.model_validate(session.get_one(RunRow, finding.impact_run.id).suite)
        suite.models = original_suite.resolve_role_models()
    return launch_trial(session, project, finding, suite, split, proposer=request.proposer, owner=owner)


def launch_trial(
    session: Session,
    project: ProjectRow,
    finding: Finding,
    suite: Suite,
    split: GoalSplit,
    *,
    owner: str | None,
    proposer: str | None = None,
    parent_run_id: str | None = None,
) -> RunRow:
    """`suite` has the trial's clients, models, repeats and budget. `proposer` defaults to its judge."""
    plan_conversations(suite)
    job_input = FixJobInput(
        **finding.model_dump(include={"kind", "tool", "title"}),
        finding=finding.id,
        detail="" if finding.kind in finding_kinds.CONVERSATION_KINDS else f"{finding.detail} {finding.fix}",
        proposer=proposer or str(suite.resolve_role_models().judge),
        parent_run_id=parent_run_id,
        **vars(split),
    )
    run = launch_run(session, project, suite, RunKind.TRIAL, owner=owner, conversations=())
    session.add(JobRow.from_input(run.id, job_input))
    session.flush()
    return run


def start_service_trial(session: Session, project: ProjectRow, finding_id: str, request: FixCreate) -> RunRow:
    if request.suite is None:
        return start_trial(session, project, finding_id, load_runnable_suite(session, project), request)
    suite, is_trusted = accept_run_suite(session, project, request.suite)
    run = start_trial(session, project, finding_id, suite, request)
    run.trusted = is_trusted
    return run


def enqueue_trial_conversations(
    session: Session, run: RunRow, suite: Suite, goals: Collection[str], overlay: Overlay
) -> None:
    """Queue each of `goals` with and without `overlay`.

    The two conversations of a pair are adjacent, so latency changes and budget exhaustion affect both arms equally.
    """
    arm_overlays = [None, overlay.model_dump(mode="json", exclude_defaults=True)]
    held_out = (columns for columns in plan_conversations(suite) if normalize_goal(columns["goal"]) in goals)
    paired = (
        {**columns, "overlay": arm_overlay}
        for columns in held_out
        for arm_overlay in (reversed(arm_overlays) if columns["repeat"] % 2 else arm_overlays)
    )
    enqueue_conversations(session, run, ({**columns, "position": position} for position, columns in enumerate(paired)))
    session.should_wake_workers = True


def apply_description_edits(overlay: Overlay, edits: list[DescriptionEdit]) -> Overlay:
    overlay = overlay.model_copy(deep=True)
    for edit in edits:
        if edit.tool is None:
            overlay.instructions = edit.after
        elif edit.parameter is None:
            overlay.tools.setdefault(edit.tool, ToolOverlay()).description = edit.after
        else:
            overlay.tools.setdefault(edit.tool, ToolOverlay()).parameters[edit.parameter] = edit.after
    return overlay
