"""How findings count the conversations that an incremental run reused."""

import pytest
from sqlalchemy import update

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import get_finding
from hubbub.schemas.rates import Rate
from hubbub.schemas.reuse import ReuseSource
from tests.service.findings.test_counts import build_crashing_trace, build_passing_trace
from tests.support.trace_builder import TraceBuilder


@pytest.fixture
def record_incremental_run(run_recorder):
    def record_run(reused_traces, new_traces):
        run = run_recorder.start_run()
        reused_ids = run_recorder.save_traces(run, [*reused_traces, *new_traces])[: len(reused_traces)]
        with run_recorder.database.open_write_session() as session:
            session.get_one(RunRow, run.id).incremental = run.incremental = ReuseSource(run_id="0", number=None)
            session.execute(update(ConversationRow).where(ConversationRow.id.in_(reused_ids)).values(reused_from="0"))
        [finding] = run_recorder.conclude_run(run)
        return run, finding

    return record_run


def test_reused_conversations_narrow_no_segment_or_history_interval(record_incremental_run, database):
    run, finding = record_incremental_run(
        [build_crashing_trace("cursor")] * 7 + [build_passing_trace()] * 10, [build_crashing_trace("cursor")]
    )
    [association] = finding.confined
    assert (association.within, association.elsewhere) == (Rate(count=8, of=8, reused=7), Rate(of=10, reused=10))
    with database.open_read_session() as session:
        [entry] = get_finding(session, session.get_one(ProjectRow, run.project_id), finding.id).history
    assert entry.affected == finding.affected == Rate(count=8, of=18, reused=17)


def test_a_new_conversation_whose_call_was_never_sent_is_a_new_sample(record_incremental_run):
    refused = TraceBuilder().add_user_message().add_tool_call("get_order", {}, status="invalid").add_ending()
    _, finding = record_incremental_run([refused, build_passing_trace()], [refused] * 2 + [build_passing_trace()])
    assert finding.affected == finding.by_client["spec"] == Rate(count=3, of=5, reused=2)
