"""Starts a new run of the conversations that failed in an earlier run."""

from sqlalchemy import or_, select

from hubbub import Json
from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.projects.personas import load_personas_by_name
from hubbub.projects.secrets import load_options
from hubbub.projects.server_validation import has_address_changed
from hubbub.projects.service import load_server
from hubbub.runs.launch import start_run_idempotently
from hubbub.runs.plan import RunPlan
from hubbub.runs.service import launch_plan, load_suite_snapshot
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.masking import add_secrets, iter_secrets, mask_suite
from hubbub.suite_files.masking.mask import list_credential_owners


def rerun_failures(session: Session, project: ProjectRow, run: RunRow, idempotency_key: str | None = None) -> RunRow:
    """Rerun the unmet and aborted conversations of `run`, with its suite and the project's current server."""

    def start_new_run() -> RunRow:
        if not (failures := list_failed_conversations(session, run)):
            raise ConflictError(f"no conversation failed in run {run.number or run.id}")
        renames = load_persona_renames(session, project.id)
        for failure in failures:
            failure["persona"] = renames.get_current_name(failure["persona"], run.created)
        suite, selection = _build_rerun_suite(session, project, run), RunSelection(failed=str(run.number or run.id))
        return launch_plan(session, project, RunPlan(suite, RunKind.RUN, failures, selection))

    return start_run_idempotently(session, project, idempotency_key, start_new_run)


def list_failed_conversations(session: Session, run: RunRow) -> list[Json]:
    """Return the column values of the unmet and aborted conversations of `run`, which must have finished."""
    if run.status != "finished":
        raise ConflictError(f"run {run.number or run.id} has not finished")
    # A resume skips a cancelled conversation that wrote, so only a new run can repeat it.
    is_unresumable = (ConversationRow.ending == "cancelled") & ConversationRow.wrote
    has_failed = or_(
        ConversationRow.outcome == "not-met", ConversationRow.ending.in_(("error", "interrupted")), is_unresumable
    )
    query = select(
        ConversationRow.kind,
        ConversationRow.persona,
        ConversationRow.goal,
        ConversationRow.goal_index,
        ConversationRow.client,
        ConversationRow.model,
        ConversationRow.repeat,
    )
    query = query.where(
        ConversationRow.run_id == run.id, ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS), has_failed
    ).order_by(ConversationRow.position)
    return [{**row, "position": position} for position, row in enumerate(session.execute(query).mappings())]


def _build_rerun_suite(session: Session, project: ProjectRow, run: RunRow) -> Suite:
    suite, server = load_suite_snapshot(session, run), load_server(session, project)
    if has_address_changed(server, suite.server):
        suite = mask_suite(suite)
    else:
        add_secrets(server, [secret for _, owner in list_credential_owners(suite) for secret in iter_secrets(owner)])
    current_personas, renames = load_personas_by_name(session, project.id), load_persona_renames(session, project.id)
    for persona in suite.personas:
        persona.name = renames.get_current_name(persona.name, run.created) or persona.name
        current_persona = current_personas.get(persona.name)
        persona.env, persona.headers = (current_persona.env, current_persona.headers) if current_persona else ({}, {})
    options = load_options(session, project)
    # The new run gets the project's trust, so every address and credential must be the project's too.
    current_options = {name: getattr(options, name) for name in ("overlay", "identities", "other_servers", "hooks")}
    return suite.model_copy(update={"server": server, **current_options})
