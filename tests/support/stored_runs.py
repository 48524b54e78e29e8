"""Finished runs inserted directly into a service's database, for tests that need no worker."""

from sqlalchemy import select, update

from hubbub.core.clock import get_utc_now
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import FindingRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.findings import Finding


def create_finished_run(service, path, *column_overrides, at=None, **launch_options):
    """Creates a finished run in the project at `path`, and returns the run's API path.

    `column_overrides` are dicts of column values, applied to the conversations in round-robin order.
    """
    run = service.api.post(f"{path}/runs", json={"repeats": len(column_overrides) or 1, **launch_options}).json()
    with service.database.open_write_session() as session:
        session.execute(update(JobRow).where(JobRow.run_id == run["id"]).values(status="ended"))
        session.execute(
            update(RunRow).where(RunRow.id == run["id"]).values(status="finished", finished=at or get_utc_now())
        )
        for row in session.scalars(select(ConversationRow).where(ConversationRow.run_id == run["id"])):
            columns = column_overrides[row.position % len(column_overrides)] if column_overrides else {}
            for column, value in {"status": "ended", "ending": "done", "outcome": "met", **columns}.items():
                setattr(row, column, value)
    return f"{path}/runs/{run['id']}"


def create_populated_project(service, slug):
    """Creates a project with one resource of each type, and returns a value for each API path parameter."""
    api, path = service.api, service.save_project(slug)
    run = create_finished_run(service, path, {"outcome": "not-met"}).rpartition("/")[2]
    text_fields = dict.fromkeys(("id", "fingerprint", "kind", "title", "detail", "fix"), "timeout") | {"run_id": run}
    empty_fields = dict.fromkeys(("tool", "lost", "run_number")) | {"clients": [], "evidence": [], "by_client": {}}
    other_fields = {"severity": "error", "blame": "server", "confidence": "observed", "in_check": True, "affected": {}}
    with service.database.open_write_session() as session:
        project_id = session.scalar(select(ProjectRow.id).where(ProjectRow.slug == slug))
        latest = Finding(**text_fields, **empty_fields, **other_fields).model_dump(mode="json")
        session.add(FindingRow(id="timeout", project_id=project_id, state="new", latest=latest))
    return {
        "slug": slug,
        "run": run,
        "finding_id": "timeout",
        "persona_id": api.get(f"{path}/personas").json()["items"][0]["id"],
        "conversation_id": api.get(f"{path}/conversations").json()["items"][0]["id"],
        "job_id": api.post(f"{path}/server/tests").json()["id"],
        "invitation_id": api.post(f"{path}/invitations", json={}).json()["id"],
        "person_id": service.create_member("viewer", slug).id,
    }
