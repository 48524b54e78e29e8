"""Computes a run's progress for the terminal and the dashboard."""

from sqlalchemy import func, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.usage import get_run_usage
from hubbub.schemas.runs import Run, RunProgress


def get_run_progress(session: Session, run: RunRow) -> RunProgress:
    unfinished_conditions = (ConversationRow.run_id == run.id, ConversationRow.status.in_(("queued", "running")))
    query = select(ConversationRow.status, func.count()).where(*unfinished_conditions).group_by(ConversationRow.status)
    counts = dict(session.execute(query).all())
    usage = get_run_usage(session, run.id)
    return RunProgress(
        run=Run.model_validate(run),
        open=counts.get("running", 0),
        ended=max(0, run.planned - sum(counts.values())),
        tokens=sum(entry.input_tokens + entry.output_tokens for entry in usage),
        usd=sum(entry.usd for entry in usage),
    )
