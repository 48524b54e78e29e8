"""Aggregates the ratings, comments and findings of a preview link's guests."""

from collections import Counter
from statistics import fmean

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import undefer

from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.ranking import rank_findings
from hubbub.findings.service import list_run_findings
from hubbub.links.struggles import LinkDiagnosis, compute_link_diagnosis
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding
from hubbub.schemas.guest_experience import DiagnosisStatus, GuestExperience
from hubbub.schemas.pagination import Page, PageRequest
from hubbub.schemas.runs import RunKind

MAX_COMMENTS = 12
MAX_RECENT_RUNS = 20


class RatingStats(BaseModel):
    conversations: int = Field(0, description="The number of conversations with a rated turn.")
    turns: int = Field(0, description="The number of rated turns.")
    mean: float | None = None


class TaskRatings(BaseModel):
    task: str = Field(description="Empty for the guests who picked no task.")
    human: RatingStats
    simulated: RatingStats = Field(
        description="From the last run that tested this goal, under the link's client if any."
    )
    run: int | None = None
    client: str | None = None
    rough: bool = Field(False, description="The simulated ratings are the built-in model's.")


class GuestComment(BaseModel):
    conversation: str
    rating: int
    text: str


class GuestConversation(Conversation):
    diagnosis_status: DiagnosisStatus | None = Field(None, description="Null if the chat is not to be diagnosed.")
    diagnosis_detail: str | None = None
    experience: GuestExperience | None = None


class LinkResults(BaseModel):
    diagnosis: LinkDiagnosis
    guests: int
    ratings: list[int] = Field(description="The number of turns rated 1, 2, 3, 4 and 5.")
    mean: float | None
    comments: list[GuestComment] = Field(description="The most recent comments.")
    tasks: list[TaskRatings]
    findings: list[Finding]


def select_link_conversations(link: LinkRow) -> Select[ConversationRow]:
    return (
        select(ConversationRow).join(ChatRow).where(ChatRow.link_id == link.id).options(undefer(ConversationRow.turns))
    )


def list_guest_conversations(session: Session, link: LinkRow, paging: PageRequest) -> Page[GuestConversation]:
    def serialize_conversation(row: ConversationRow) -> GuestConversation:
        chat = session.get_one(ChatRow, row.id)
        diagnosis = {name: getattr(chat, name) for name in ("diagnosis_status", "diagnosis_detail", "experience")}
        return GuestConversation.model_validate(row).model_copy(update=diagnosis)

    return paginate_query(
        session,
        select_link_conversations(link),
        (ConversationRow.created, ConversationRow.id),
        paging,
        serialize_conversation,
        descending=True,
    )


def compute_link_results(session: Session, link: LinkRow) -> LinkResults:
    query = (
        select_link_conversations(link)
        .with_only_columns(ConversationRow.id, ConversationRow.turns)
        .where(ConversationRow.rating_count > 0)
    )
    rated_turns = [
        GuestComment(conversation=conversation_id, rating=turn["rating"], text=turn["reason"])
        for conversation_id, turns in session.execute(query.order_by(ConversationRow.created.desc()))
        for turn in reversed(turns)
        if turn["rating"]
    ]
    counts = Counter(comment.rating for comment in rated_turns)
    findings = _list_link_findings(session, link)
    return LinkResults(
        diagnosis=compute_link_diagnosis(session, link.id, findings),
        guests=session.scalars(select(func.count(ChatRow.person.distinct())).where(ChatRow.link_id == link.id)).one(),
        ratings=[counts[rating] for rating in range(1, 6)],
        mean=fmean(comment.rating for comment in rated_turns) if rated_turns else None,
        comments=[comment for comment in rated_turns if comment.text][:MAX_COMMENTS],
        tasks=_compute_task_ratings(session, link),
        findings=findings,
    )


_RATING_AGGREGATES = (func.count(), func.sum(ConversationRow.rating_count), func.sum(ConversationRow.rating_sum))


def _build_rating_stats(conversation_count: int, turn_count: int, rating_sum: int) -> RatingStats:
    return RatingStats(
        conversations=conversation_count, turns=turn_count, mean=rating_sum / turn_count if turn_count else None
    )


def _compute_task_ratings(session: Session, link: LinkRow) -> list[TaskRatings]:
    query = (
        select(ConversationRow.goal, *_RATING_AGGREGATES)
        .join(ChatRow)
        .where(ChatRow.link_id == link.id, ConversationRow.rating_count > 0)
        .group_by(ConversationRow.goal)
    )
    human = {goal: _build_rating_stats(*aggregates) for goal, *aggregates in session.execute(query)}
    tasks = {
        task: TaskRatings(task=task, human=human.get(task, RatingStats()), simulated=RatingStats())
        for task in (*link.terms.get("tasks", ()), *human)
    }
    runs = select(RunRow.id).where(RunRow.project_id == link.project_id, RunRow.kind == RunKind.RUN)
    recent_run_ids = session.scalars(runs.order_by(RunRow.number.desc()).limit(MAX_RECENT_RUNS)).all()
    keys = (ConversationRow.goal, RunRow.number, ConversationRow.client)
    simulated_query = select(*keys, func.min(ConversationRow.id), *_RATING_AGGREGATES).join(RunRow).group_by(*keys)
    simulated_query = simulated_query.where(
        ConversationRow.run_id.in_(recent_run_ids),
        ConversationRow.kind == ConversationKind.SWARM,
        ConversationRow.goal.in_(tasks),
        ConversationRow.rating_count > 0,
    )
    rows = sorted(
        session.execute(simulated_query), key=lambda row: (row.client == link.terms["client"], row.number, row.client)
    )
    for goal, run_number, client, example_id, *aggregates in {row.goal: row for row in rows}.values():
        task = tasks[goal]
        task.simulated, task.run, task.client = _build_rating_stats(*aggregates), run_number, client
        task.rough = session.get_one(ConversationRow, example_id).rated_roughly
    return list(tasks.values())


def _list_link_findings(session: Session, link: LinkRow) -> list[Finding]:
    """Return the ranked findings of the link's runs, each from the latest run that has it."""
    link_run_ids = select(ConversationRow.run_id).join(ChatRow).where(ChatRow.link_id == link.id)
    runs = session.scalars(select(RunRow).where(RunRow.id.in_(link_run_ids)).order_by(RunRow.created)).all()
    return rank_findings({finding.id: finding for run in runs for finding in list_run_findings(session, run)}.values())
