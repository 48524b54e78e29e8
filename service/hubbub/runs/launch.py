"""Applies a request's overrides to a suite, and starts runs idempotently."""

from collections.abc import Callable

from sqlalchemy import select

from hubbub.core.errors import InvalidInputError
from hubbub.core.text import format_suggestion
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.service import load_project_suite
from hubbub.schemas.runs import RunOverrides
from hubbub.schemas.suite.suite import RoleModels, Suite


def start_run_idempotently(
    session: Session, project: ProjectRow, idempotency_key: str | None, start_new_run: Callable[[], RunRow]
) -> RunRow:
    """Return the run that has `idempotency_key`, or else create one with `start_new_run`."""
    if not idempotency_key:
        return start_new_run()
    session.refresh(project, ["id"], with_for_update={"key_share": True})
    run = find_idempotent_run(session, project, idempotency_key)
    if run is None:
        run = start_new_run()
        run.idempotency_key = idempotency_key
    return run


def find_idempotent_run(session: Session, project: ProjectRow, idempotency_key: str) -> RunRow | None:
    return session.scalar(
        select(RunRow).where(RunRow.project_id == project.id, RunRow.idempotency_key == idempotency_key)
    )


def load_runnable_suite(session: Session, project: ProjectRow, overrides: RunOverrides | None = None) -> Suite:
    """Load the project's suite with its secrets and `overrides`. The model defaults to HUBBUB_MODEL."""
    return apply_overrides(session, load_project_suite(session, project), overrides or RunOverrides())


def apply_overrides(session: Session, suite: Suite, overrides: RunOverrides) -> Suite:
    changes = {field: value for field in RunOverrides.model_fields if (value := getattr(overrides, field)) is not None}
    if overrides.model:
        changes.setdefault("models", RoleModels())
    if overrides.personas is not None:
        personas_by_name = {persona.name: persona for persona in suite.personas}
        for name in overrides.personas:
            if name not in personas_by_name:
                raise InvalidInputError(
                    f"accepted persona {name!r} not found{format_suggestion(name, personas_by_name)}"
                )
        changes["personas"] = [personas_by_name[name] for name in dict.fromkeys(overrides.personas)]
    suite = suite.model_copy(update=changes)
    if not suite.resolve_role_models().assistant:
        suite.model = session.settings.model
    return suite
