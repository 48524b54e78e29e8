"""Finds a successful conversation that was exposed to a finding and not affected by it."""

from sqlalchemy import exists, or_, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.runs.traces import load_events
from hubbub.schemas.events import ToolCallEvent, VerdictEvent
from hubbub.schemas.findings import Evidence, Finding
from hubbub.schemas.trace import filter_events

MAX_SEARCHED_TOOLS = 50
"""Each tool adds a level to the query's expression, and SQLite limits the depth."""


def find_passing_example(session: Session, finding: Finding) -> Evidence | None:
    if finding.affected.count == finding.affected.of or not (finding.goal or finding.tools):
        return None
    is_exposed = (
        ConversationRow.goal == finding.goal
        if finding.goal
        else or_(
            *(
                ConversationRow.tools.contains(f"\n{tool}\n", autoescape=True)
                for tool in finding.tools[:MAX_SEARCHED_TOOLS]
            )
        )
    )
    is_affected = exists().where(
        DetectionRow.conversation_id == ConversationRow.id, DetectionRow.finding == finding.fingerprint
    )
    query = select(ConversationRow).where(
        ConversationRow.run_id == finding.run_id, ConversationRow.status == "ended", ConversationRow.outcome == "met"
    )
    if (
        row := session.scalar(query.where(is_exposed, ~is_affected).order_by(ConversationRow.position).limit(1))
    ) is None:
        return None
    events = load_events(session, row)
    calls = [call for call in filter_events(ToolCallEvent, events) if call.origin == "model" and call.status == "ok"]
    cited_events = [call.seq for call in calls if finding.goal or call.tool in finding.tools][:3]
    cited_events += [verdict.seq for verdict in filter_events(VerdictEvent, events) if finding.goal]
    return (
        Evidence(conversation=row.id, kind=row.kind, client=row.client, events=cited_events) if cited_events else None
    )
