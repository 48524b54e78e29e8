"""Finds the tools and arguments that no user's conversation has exercised."""

from collections import defaultdict

from sqlalchemy import select

from hubbub.core.json_values import as_dict
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.successful_calls import MAX_SCANNED_CONVERSATIONS
from hubbub.runs.traces import load_events
from hubbub.schemas.events import ConversationKind, ToolCallEvent
from hubbub.schemas.trace import filter_events

MAX_LOADED_TRACES = 200


def find_coverage_gaps(session: Session, project_id: str, arguments_by_tool: dict[str, list[str]]) -> list[str]:
    """Return `tool` for each tool without a successful call, and `tool.argument` for each argument never sent in one.

    Arguments are read from the newest trace of each distinct goal and set of tools.
    """
    query = (
        select(ConversationRow.id, ConversationRow.goal, ConversationRow.calls)
        .where(
            ConversationRow.project_id == project_id,
            ConversationRow.kind.in_(ConversationKind.USER_KINDS),
            ConversationRow.call_count > 0,
        )
        .order_by(ConversationRow.created.desc())
        .limit(MAX_SCANNED_CONVERSATIONS)
    )
    conversation_ids: dict[tuple[str, frozenset[str]], str] = {}
    for conversation_id, goal, digests in session.execute(query):
        tools = frozenset(tool for tool, status, *_ in digests if status == "ok")
        conversation_ids.setdefault((goal, tools), conversation_id)
    sent_arguments: dict[str, set[str]] = defaultdict(set)
    for conversation_id in list(conversation_ids.values())[:MAX_LOADED_TRACES]:
        events = load_events(session, session.get_one(ConversationRow, conversation_id))
        for call in filter_events(ToolCallEvent, events):
            if call.status == "ok" and call.origin in ("model", "app"):
                sent_arguments[call.tool].update(as_dict(call.arguments))
    called_tools = {tool for _, tools in conversation_ids for tool in tools}
    return [tool for tool in arguments_by_tool if tool not in called_tools] + [
        f"{tool}.{name}"
        for tool, names in arguments_by_tool.items()
        for name in names
        if tool in sent_arguments and name not in sent_arguments[tool]
    ]
