"""The tools that are marked read-only and that a check has observed writing. The write guard denies them."""

from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow, FindingRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.suite.server import Server

_FINDING_KIND = "annotation-mismatch"


def apply_observed_writers(session: Session, server: Server, project_id: str, run_id: str | None = None) -> Server:
    """A copy of `server` whose write guard knows the project's observed writers.

    They are the tools of unresolved `annotation-mismatch` findings, and of the detections of unfinished runs, which
    have no findings yet. If the check of `run_id` called a tool, its result replaces the earlier finding.
    """
    unresolved = select(FindingRow.latest["tool"].as_string()).where(
        FindingRow.project_id == project_id,
        FindingRow.state != "resolved",
        FindingRow.latest["kind"].as_string() == _FINDING_KIND,
    )
    tool_names = set(session.scalars(unresolved))
    if tool_names and run_id:
        check_result = session.scalar(select(RunRow.checked).where(RunRow.id == run_id))
        tool_names -= set(check_result.called if check_result else ())
    unfinished = select(RunRow.id).where(RunRow.project_id == project_id, RunRow.status != "finished")
    detected_tools = select(DetectionRow.tool).where(
        DetectionRow.run_id.in_(unfinished), DetectionRow.kind == _FINDING_KIND
    )
    tool_names.update(session.scalars(detected_tools))
    return server.copy_with_observed_writers(filter(None, tool_names))
