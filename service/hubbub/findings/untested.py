"""Notes about tools that were not exercised: which tools they list, and when they are resolved or outdated."""

from collections.abc import Sequence

from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.runs.tool_coverage import has_successful_call
from hubbub.schemas.detections import Detection, describe_untested_tools
from hubbub.schemas.findings import Finding


def remove_exercised_tools(session: Session, run: RunRow, called_tools: set[str], detection: Detection) -> None:
    """Remove each tool with a successful call in `run` from `detection.untested_tools`, and from its text.

    `called_tools` are the tools that the run's conversations called.
    """
    succeeded_tools = run.checked.succeeded_tool_names if run.checked else set()
    remaining = {
        tool: explanation
        for tool, explanation in detection.untested_tools.items()
        if tool not in succeeded_tools and not (tool in called_tools and has_successful_call(session, run, tool))
    }
    if remaining == detection.untested_tools:
        return
    detection.untested_tools = remaining
    detection.tool = next(iter(remaining)) if len(remaining) == 1 else None
    detection.title, detection.detail = describe_untested_tools(remaining)


def has_unexercised_tool(session: Session, run: RunRow, finding: Finding) -> bool:
    """Whether `finding` is a note about unexercised tools, and no call to one of them succeeded in `run`.

    The note's absence proves nothing, because its fingerprint changes with its reason and its number of tools.
    """
    if not (_is_unexercised_note(finding) and run.checked):
        return False
    listed_tools = run.checked.listed_tool_names
    # Release 0.1.0 stored no names in a note about several tools.
    tools = listed_tools.intersection(finding.tools or run.checked.tools_by_name) - run.checked.succeeded_tool_names
    return not all(run.planned and has_successful_call(session, run, tool) for tool in tools)


def exclude_outdated_notes(findings: Sequence[Finding]) -> list[Finding]:
    """Omit each open note about unexercised tools for which a later run has a note about one of the same tools."""
    notes = [finding for finding in findings if _is_unexercised_note(finding) and finding.state != "resolved"]
    outdated_ids = {
        note.id
        for note in notes
        for other in notes
        if note.last_seen and other.last_seen and other.last_seen > note.last_seen
        if not note.tools or set(note.tools) & set(other.tools)
    }
    return [finding for finding in findings if finding.id not in outdated_ids]


def _is_unexercised_note(finding: Finding) -> bool:
    title_prefix, _ = describe_untested_tools({})
    return finding.kind == "untested" and finding.title.startswith(title_prefix)
