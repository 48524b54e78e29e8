"""Manages a preview link's runs.

A run has a fixed suite snapshot, but a link follows edits to its project's server, such as a new key. An edit
therefore ends the link's run, as does a provider failure, and the next run gets the remaining budget.
"""

from sqlalchemy import case, select

from hubbub.chats.suites import build_chat_suite
from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.service import load_server
from hubbub.runs.service import create_run, load_suite_snapshot, request_run_stop
from hubbub.runs.usage import get_run_usage
from hubbub.schemas.links import PreviewLinkOptions
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Budget


def hash_server_address(session: Session, project: ProjectRow) -> str:
    server = load_server(session, project)
    return hash_secret(
        repr((session.settings.encryption_key, server.url, server.declared, server.command or server.start))
    )


def ensure_preview_run(session: Session, link: LinkRow) -> RunRow | None:
    """Return the run for new messages, or None if the budget is exhausted. The caller must hold the link's lock."""
    options, project = PreviewLinkOptions.model_validate(link.terms), session.get_one(ProjectRow, link.project_id)
    suite = build_chat_suite(session, project, options.client, options.model, options.writes, options.identity)
    if link.run_id:
        run = session.get_one(RunRow, link.run_id)
        snapshot = load_suite_snapshot(session, run)
        if not run.stop and snapshot == suite.model_copy(update={"budget": snapshot.budget}):
            return run
        close_preview_run(session, link, "the project's server was edited")
    if link.spent:
        return None
    remaining_budget = Budget(
        usd=options.budget.usd - link.earlier_usd, tokens=options.budget.tokens - link.earlier_tokens
    )
    run = create_run(session, project, suite.model_copy(update={"budget": remaining_budget}), RunKind.PREVIEW)
    link.run_id = run.id
    return run


def close_preview_run(session: Session, link: LinkRow, reason: str) -> None:
    """End the link's open chats, and add the run's recorded usage to the link's totals. Reservations are released."""
    if link.kind != "preview" or link.run_id is None:
        return
    link.earlier_usd, link.earlier_tokens = get_link_spending(session, link)
    budget = PreviewLinkOptions.model_validate(link.terms).budget
    link.spent = (
        is_budget_exhausted(session, link) or link.earlier_usd >= budget.usd or link.earlier_tokens >= budget.tokens
    )
    request_run_stop(session, link.run_id, detail=reason)
    link.run_id = None


def close_finished_runs(session: Session) -> None:
    """Close the preview runs that have stopped or whose link has expired.

    Workers then stop polling them, and retention cannot delete spending that still counts against a link.
    """
    is_finished = (LinkRow.expires < get_utc_now()) | RunRow.stop.is_not(None)
    query = select(LinkRow).join(RunRow).where(LinkRow.kind == "preview", is_finished)
    for link in session.scalars(query.with_for_update(key_share=True, of=LinkRow, skip_locked=True)).all():
        close_preview_run(session, link, "its link expired")


def is_budget_exhausted(session: Session, link: LinkRow) -> bool:
    return link.spent or session.scalar(select(RunRow.stop).where(RunRow.id == link.run_id)) == "budget"


def find_link_failure(session: Session, link: LinkRow) -> str | None:
    """Return the provider's or Hubbub's error that ended the link's last chat, unless a later chat got an answer."""
    has_error = (ConversationRow.ending == "error") & ConversationRow.blame.in_(("provider", "hubbub"))
    has_provider_stopped_run = (ConversationRow.ending == "cancelled") & (RunRow.stop == "provider")
    failure = case((has_error, ConversationRow.detail), (has_provider_stopped_run, RunRow.stop_detail))
    query = select(failure).select_from(ConversationRow).join(ChatRow).join(RunRow, RunRow.id == ConversationRow.run_id)
    query = query.where(ChatRow.link_id == link.id, failure.is_not(None) | (ConversationRow.tokens > 0))
    message: str | None = session.scalar(query.order_by(ConversationRow.created.desc()).limit(1))
    return message


def get_link_spending(session: Session, link: LinkRow) -> tuple[float, int]:
    """Return the link's total spending as (USD, tokens)."""
    usage = get_run_usage(session, link.run_id) if link.kind == "preview" and link.run_id else []
    tokens = sum(entry.input_tokens + entry.output_tokens for entry in usage)
    return link.earlier_usd + sum(entry.usd for entry in usage), link.earlier_tokens + tokens
