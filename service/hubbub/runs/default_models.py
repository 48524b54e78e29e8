"""Decides whether the models that were entered for one run or job become the project's defaults."""

from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.projects.secrets import load_options
from hubbub.projects.service import set_options
from hubbub.runs.launch import load_runnable_suite
from hubbub.schemas.runs import RunOverrides
from hubbub.schemas.suite.suite import RoleModels


def adopt_entered_models(session: Session, project: ProjectRow, overrides: RunOverrides) -> None:
    """Store the models of `overrides` in the project, unless one of its current models has answered a call.

    An entered name may be mistyped, so it never replaces a model that is known to work.
    """
    current = load_runnable_suite(session, project).resolve_role_models()
    entered = load_runnable_suite(session, project, overrides)
    if entered.resolve_role_models() == current or _has_any_model_answered(session, project.id, current):
        return
    changes = {"model": entered.model, "models": entered.models}
    set_options(session, project, load_options(session, project).model_copy(update=changes))


def _has_any_model_answered(session: Session, project_id: str, models: RoleModels) -> bool:
    names = {*models.assistant, models.user, models.judge}
    query = select(SpendingRow.usage).join(RunRow).where(RunRow.project_id == project_id)
    with session.connection().execute(query.execution_options(yield_per=100)) as rows:
        return any(entry["model"] in names and entry["output_tokens"] for usage in rows.scalars() for entry in usage)
