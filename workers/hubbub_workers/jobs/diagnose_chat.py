"""Diagnoses a guest's chat after it has ended: the judge's call, then the experiments and the review of its causes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.persistence import finalize_findings
from hubbub.links.diagnosis_budget import GUEST_BUDGET_FRACTION
from hubbub.links.diagnosis_queue import set_diagnosis_status
from hubbub.links.struggles import list_struggle_topics
from hubbub.runs.traces import load_events
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.events import ConnectedEvent, ToolsListedEvent, TraceEvent, VerdictEvent
from hubbub.schemas.job_payloads import DiagnoseChatJobInput
from hubbub.schemas.trace import Trace, filter_events, index_tools_by_name
from hubbub_workers.context import DatabaseAccess, ModelAccess, RunEnvironment, TraceRecorder
from hubbub_workers.conversation.outcome.guest_judge import judge_guest_chat
from hubbub_workers.conversation.outcome.judge import describe_user
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.jobs.chat_amendment import append_chat_events
from hubbub_workers.jobs.conclude.diagnosis.service import ChatScope, diagnose_run
from hubbub_workers.llm.errors import BudgetExceededError


@dataclass
class EndedChat:
    id: str
    run_id: str
    task: str
    events: list[TraceEvent]
    earlier_topics: list[str]


async def run_diagnose_chat_job(
    job_input: DiagnoseChatJobInput,
    environment: RunEnvironment,
    database: DatabaseAccess,
    models: ModelAccess,
    create_recorder: Callable[[RunEnvironment], TraceRecorder],
) -> None:
    """`models` must charge the link's budget. If this raises, `queue_chat_diagnoses` marks the diagnosis as failed."""
    chat = await database.run_read(partial(_load_chat, job_input))
    # A job that is retried after a worker stopped may find its verdict already stored.
    if not filter_events(VerdictEvent, chat.events):
        try:
            await _judge_chat(chat, environment, database, models)
        except BudgetExceededError:
            await database.run_write(partial(_record_budget_refusal, job_input))
            return
    is_stopped = await database.run_read(lambda session: session.get_one(RunRow, chat.run_id).stop is not None)
    scope = ChatScope(chat.id, _build_check_result(chat.events), may_call_server=not is_stopped)
    chat_environment = replace(environment, run_id=chat.run_id)
    await diagnose_run(chat_environment, database, models, create_recorder(chat_environment), scope)
    await database.run_write(partial(_finish_diagnosis, chat))


def _load_chat(job_input: DiagnoseChatJobInput, session: Session) -> EndedChat:
    row = session.get_one(ConversationRow, job_input.chat_id)
    topics = list_struggle_topics(session, job_input.link_id)
    return EndedChat(row.id, row.run_id, row.goal, load_events(session, row), topics)


async def _judge_chat(
    chat: EndedChat, environment: RunEnvironment, database: DatabaseAccess, models: ModelAccess
) -> None:
    assert models.roles.judge
    await models.prepare_models([models.roles.judge])
    judge = RoleModelClient(models.client, "judge", models.roles.judge, Trace())
    judge.trace.turn = max(event.turn for event in chat.events)
    user_description = environment.mask(describe_user(environment.suite, None))
    verdict = await judge_guest_chat(judge, chat.events, chat.task, user_description, chat.earlier_topics)
    judge.trace.add_event(verdict)

    def save_verdict(session: Session) -> None:
        row = session.get_one(ConversationRow, chat.id, with_for_update={"key_share": True})
        if not filter_events(VerdictEvent, events := load_events(session, row)):
            session.get_one(ChatRow, chat.id).experience = verdict.experience
            append_chat_events(session, environment, row, events, judge.trace.events)

    await database.run_write(save_verdict)


def _record_budget_refusal(job_input: DiagnoseChatJobInput, session: Session) -> None:
    """Defer the diagnosis if the refusal protected the guests' share of the budget."""
    chat = session.get_one(ChatRow, job_input.chat_id)
    if job_input.may_defer:
        detail = f"the last {GUEST_BUDGET_FRACTION:.0%} of the budget is kept for guests until the link closes"
        set_diagnosis_status(chat, "deferred", detail)
    else:
        set_diagnosis_status(chat, "skipped", "the link's remaining budget does not cover the judge's call")


def _build_check_result(events: list[TraceEvent]) -> CheckResult:
    """A link's run has no check, so the review takes the server's instructions and tools from the chat."""
    tools = index_tools_by_name(reversed(filter_events(ToolsListedEvent, events)))
    instructions = next((event.instructions for event in filter_events(ConnectedEvent, events)), None)
    return CheckResult(instructions=instructions, tools=list(tools.values()), called=[])


def _finish_diagnosis(chat: EndedChat, session: Session) -> None:
    set_diagnosis_status(session.get_one(ChatRow, chat.id), "done")
    session.flush()
    finalize_findings(session, session.get_one(RunRow, chat.run_id))
