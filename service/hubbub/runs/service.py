"""Creates, lists, stops and resumes runs."""

from collections.abc import Iterable, Iterator
from itertools import batched

from sqlalchemy import ColumnElement, func, insert, or_, select, update

from hubbub import Json
from hubbub.core.encryption import decrypt_text, encrypt_text
from hubbub.core.errors import ConflictError, NotFoundError
from hubbub.core.identifiers import generate_id
from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.plan import RunPlan, plan_conversations
from hubbub.runs.trace_digest import compute_trace_digest
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.job_payloads import CheckJobInput
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.pagination import Page
from hubbub.schemas.runs import Run, RunFilter, RunKind, StopReason
from hubbub.schemas.suite.suite import Budget, Suite
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.suite_files.consistency import validate_suite_consistency
from hubbub.suite_files.masking import mask_suite


def list_runs(session: Session, project_id: str, run_filter: RunFilter) -> Page[Run]:
    """Return a page of the project's runs and checks, newest first."""
    query = select(RunRow).where(RunRow.project_id == project_id, RunRow.number.is_not(None))
    query = query.filter_by(**run_filter.model_dump(include={"kind", "status", "verdict"}, exclude_none=True))
    if run_filter.partial is not None:
        query = query.where(RunRow.selection.is_not(None) if run_filter.partial else RunRow.selection.is_(None))
    return paginate_query(session, query, (RunRow.number,), run_filter, Run.model_validate, descending=True)


def create_run(
    session: Session, project: ProjectRow, suite: Suite, kind: RunKind, *, owner: str | None = None
) -> RunRow:
    """Create a run with no work queued. It inherits the project's trust, so `suite.server` must be the project's."""
    validate_suite_consistency(suite)
    run = RunRow(project_id=project.id, kind=kind, status="running", trusted=project.trusted, owner=owner)
    save_suite_snapshot(session, run, suite)
    session.add(run)
    session.flush()
    session.should_wake_workers = True
    return run


def launch_run(
    session: Session,
    project: ProjectRow,
    suite: Suite,
    kind: RunKind = RunKind.RUN,
    *,
    owner: str | None = None,
    conversations: Iterable[Json] | None = None,
    check_input: CheckJobInput | None = None,
) -> RunRow:
    """Start a `run`, a `check` (no conversations) or a `trial` (no check, and no findings kept).

    `conversations` replaces the suite's own plan.
    """
    if conversations is None:
        conversations = () if kind == RunKind.CHECK else plan_conversations(suite)
    session.refresh(project, ["id"], with_for_update={"key_share": True})
    run = create_run(session, project, suite, kind, owner=owner)
    if kind != RunKind.TRIAL:
        last_number = session.scalar(select(func.max(RunRow.number)).where(RunRow.project_id == project.id))
        run.number, run.status = (last_number or 0) + 1, "checking"
        session.add(JobRow.from_input(run.id, check_input or CheckJobInput()))
    enqueue_conversations(session, run, iter(conversations))
    session.flush()
    return run


def launch_plan(
    session: Session,
    project: ProjectRow,
    plan: RunPlan,
    *,
    owner: str | None = None,
    check_input: CheckJobInput | None = None,
) -> RunRow:
    run = launch_run(
        session, project, plan.suite, plan.kind, owner=owner, conversations=plan.conversations, check_input=check_input
    )
    run.selection = plan.selection
    return run


def enqueue_conversations(session: Session, run: RunRow, conversations: Iterator[Json]) -> None:
    """Ids ascend in plan order. Examples are selected by lowest id, so equal runs select the same examples."""
    common_columns = {"run_id": run.id, "project_id": run.project_id, "created": run.created}
    planned = list(conversations)
    for batch in batched(zip(sorted(generate_id() for _ in planned), planned, strict=True), 1000, strict=False):
        rows = [{"id": conversation_id, **common_columns, **columns} for conversation_id, columns in batch]
        session.connection().execute(insert(ConversationRow), rows)
        run.planned += len(batch)


def save_suite_snapshot(session: Session, run: RunRow, suite: Suite) -> None:
    """Store `suite` on `run` twice: masked for display, and encrypted for workers."""
    suite = suite.model_copy(update={"clients": list(select_profiles(suite))})
    run.suite = mask_suite(suite).model_dump(mode="json", exclude_defaults=True)
    run.encrypted_suite = encrypt_text(session.settings, suite.model_dump_json(exclude_defaults=True))
    run.concurrency = suite.concurrency


def load_suite_snapshot(session: Session, run: RunRow) -> Suite:
    """Return the run's suite with its secrets. For display, use the masked copy in `run.suite`."""
    return Suite.model_validate_json(decrypt_text(session.settings, run.encrypted_suite))


def get_run(session: Session, project_id: str, reference: str) -> RunRow:
    """Return the run whose id, or whose number in the project, is `reference`."""
    is_number = reference.isascii() and reference.isdecimal() and len(reference) < 10
    reference_condition = RunRow.number == int(reference) if is_number else RunRow.id == reference
    run = session.scalar(select(RunRow).where(RunRow.project_id == project_id, reference_condition))
    if run is None:
        raise NotFoundError(f"run {reference} not found")
    return run


def request_run_stop(
    session: Session, run_id: str, reason: StopReason = "cancelled", detail: str = "it was cancelled"
) -> None:
    """Set the stop flag of the run and its trial, on which workers end open conversations. An earlier one is kept."""
    run_ids = {run_id, find_trial_id(session, run_id) or run_id}
    active_conditions = (RunRow.id.in_(run_ids), RunRow.stop.is_(None), RunRow.status.in_(("checking", "running")))
    session.execute(update(RunRow).where(*active_conditions).values(stop=reason, stop_detail=detail))
    session.should_wake_workers = True


def cancel_run(session: Session, run: RunRow) -> None:
    _reject_interactive_run(run)
    request_run_stop(session, run.id)


def find_trial_id(session: Session, run_id: str) -> str | None:
    """Return the id of the fix trial that the run `run_id` started."""
    created = select(RunRow.created).where(RunRow.id == run_id).scalar_subquery()
    query = select(JobRow.run_id, JobRow.input).where(JobRow.kind == JobKind.FIX, JobRow.created >= created)
    # Postgres's JSON operators reject an input that contains NUL.
    return next((job.run_id for job in session.execute(query).all() if job.input.get("parent_run_id") == run_id), None)


def _reject_interactive_run(run: RunRow) -> None:
    if run.kind in RunKind.INTERACTIVE_KINDS:
        raise ConflictError(f"a {run.kind} cannot be cancelled or resumed; to end guests' chats, revoke their link")


def find_resume_obstacle(session: Session, run: RunRow) -> str | None:
    """Return the reason why `resume_run` would refuse `run`, or None if it would not."""
    if run.status != "finished":
        return f"run {run.number} has not finished"
    if _needs_check(run):
        if session.scalar(select(JobRow.id).where(JobRow.run_id == run.id, JobRow.wrote)):
            return f"the check of run {run.number} was interrupted and may have written; start a new run"
    else:
        query = select(ConversationRow.wrote, func.count()).where(_build_unfinished_condition(run))
        counts_by_wrote = dict(session.execute(query.group_by(ConversationRow.wrote)).all())
        if not counts_by_wrote:
            return f"run {run.number} has no work to resume"
        if False not in counts_by_wrote:
            return (
                f"run {run.number} cannot be resumed, because its "
                f"{format_count(counts_by_wrote[True], 'unfinished conversation')} may have written; "
                "reset the server's data if necessary, then rerun its failures"
            )
    return f"run {run.number} could not connect to the server; start a new run" if run.stop == "server" else None


def _needs_check(run: RunRow) -> bool:
    return run.kind != RunKind.TRIAL and run.checked is None


def _build_unfinished_condition(run: RunRow) -> ColumnElement[bool]:
    return (
        (ConversationRow.run_id == run.id)
        & ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS)
        & or_(ConversationRow.ending == "cancelled", ConversationRow.blame != "server")
    )


def resume_run(session: Session, run: RunRow, *, owner: str | None = None, budget: Budget | None = None) -> None:
    """Requeue the work of a finished run that was cancelled or failed for a cause other than the server.

    Conversations that may have written are not requeued. `budget` replaces the budget of the whole run.
    """
    _reject_interactive_run(run)
    session.refresh(run, with_for_update={"key_share": True})
    if obstacle := find_resume_obstacle(session, run):
        raise ConflictError(obstacle)
    needs_check = _needs_check(run)
    session.execute(
        update(ConversationRow)
        .where(_build_unfinished_condition(run), ~ConversationRow.wrote)
        .values(status="queued", finished=None, **compute_trace_digest([]))
    )
    if needs_check:
        session.add(JobRow.from_input(run.id, CheckJobInput()))
    if budget:
        save_suite_snapshot(session, run, load_suite_snapshot(session, run).model_copy(update={"budget": budget}))
    run.status, run.owner = "checking" if needs_check else "running", owner
    run.stop = run.stop_detail = run.verdict = run.summary = run.finished = None
    run.reasons = []
    session.should_wake_workers = True
