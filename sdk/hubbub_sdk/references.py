"""Resolves run numbers, IDs and ID prefixes to rows of the local database."""

from contextlib import suppress

from sqlalchemy import select

from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import FindingRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.service import get_project
from hubbub.runs.service import get_run
from hubbub.schemas.runs import RunKind, RunSelection

MIN_ID_PREFIX_CHARS = 6


def find_run(
    session: Session, reference: str | None = None, *, project: str | None = None, kind: RunKind | None = None
) -> RunRow:
    """Return the run that `reference` names: PROJECT/NUMBER, a number, an ID or an ID prefix.

    With no `reference`, return the latest run or check, filtered by `project` and `kind`. A number is looked up in
    the project of that latest run.
    """
    slug, slash, number = (reference or "").rpartition("/")
    if slash:
        return get_run(session, get_project(session, slug).id, number)
    if reference and len(reference) >= MIN_ID_PREFIX_CHARS:
        return _find_by_id_prefix(session, RunRow, reference, "run")
    query = select(RunRow).where(RunRow.kind == kind if kind else RunRow.number.is_not(None))
    if project:
        query = query.where(RunRow.project_id == get_project(session, project).id)
    latest_run = session.scalar(query.order_by(RunRow.created.desc()).limit(1))
    if latest_run is None:
        raise NotFoundError("no run exists yet; start one with `hubbub run` or `hubbub check`")
    return latest_run if reference is None else get_run(session, latest_run.project_id, number)


def find_conversation(session: Session, id_prefix: str) -> ConversationRow:
    return _find_by_id_prefix(session, ConversationRow, id_prefix, "conversation")


def find_finding(session: Session, id_prefix: str) -> tuple[ProjectRow, str]:
    """Return the finding's project and complete ID."""
    row = _find_by_id_prefix(session, FindingRow, id_prefix, "finding")
    return session.get_one(ProjectRow, row.project_id), row.id


def find_finding_or_conversation(session: Session, id_prefix: str) -> tuple[ProjectRow, str]:
    """Return the project and complete ID of the matching finding, or else of the matching conversation."""
    with suppress(NotFoundError):
        return find_finding(session, id_prefix)
    with suppress(NotFoundError):
        conversation = find_conversation(session, id_prefix)
        return session.get_one(ProjectRow, conversation.project_id), conversation.id
    raise NotFoundError(f"finding or conversation {id_prefix} not found")


def resolve_selection(session: Session, project: str, selection: RunSelection | None) -> RunSelection | None:
    """Return `selection` with complete IDs for its run and its finding, which must be in `project`."""
    if selection and selection.failed:
        run = find_run(session, selection.failed, project=project)
        _require_project(session.get_one(ProjectRow, run.project_id), project, f"run {selection.failed}")
        selection = selection.model_copy(update={"failed": run.id})
    if selection and selection.finding:
        project_row, finding_id = find_finding(session, selection.finding)
        _require_project(project_row, project, f"finding {finding_id}")
        selection = selection.model_copy(update={"finding": finding_id})
    return selection


def _require_project(actual: ProjectRow, expected_slug: str, subject: str) -> None:
    if actual.slug != expected_slug:
        raise InvalidInputError(f"{subject} is in the project {actual.slug}, and the suite is for {expected_slug}")


def _find_by_id_prefix[R: (RunRow, ConversationRow, FindingRow)](
    session: Session, table: type[R], prefix: str, entity_name: str
) -> R:
    query = select(table).where(table.id.between(prefix, prefix + "z")).limit(2)
    rows = session.scalars(query).all() if len(prefix) >= MIN_ID_PREFIX_CHARS else []
    if len(rows) > 1:
        raise InvalidInputError(f"more than one {entity_name} has the ID prefix {prefix}; give a longer prefix")
    if not rows:
        raise NotFoundError(f"{entity_name} {prefix} not found")
    return rows[0]
