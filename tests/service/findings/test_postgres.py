"""The findings queries on Postgres, including concurrent finalisation."""

from concurrent.futures import ThreadPoolExecutor

from hubbub.findings.service import get_finding, list_project_findings
from hubbub.schemas.events import JudgeRemark
from hubbub.schemas.rates import Rate
from tests.support.trace_builder import RunRecorder, TraceBuilder, build_detection


def test_a_run_with_causes_themes_and_nul_characters(postgres_database):
    recorder = RunRecorder(postgres_database)
    crash = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", error="Gone")
        .add_detection(detail="a\x00b")
        .add_rating(1, "\x00")
        .add_ending("not-met")
    )
    refund_requests = [
        TraceBuilder().add_user_message().add_ending("not-met", missing=JudgeRemark(text=text, evidence=[3]))
        for text in ("Refund", "Refunds")
    ]
    passing = TraceBuilder().add_user_message().add_tool_call("get_order").add_ending()
    findings = recorder.record_run([crash, *refund_requests, passing])
    assert [(finding.kind, finding.affected, finding.failed_goals) for finding in findings] == [
        ("server-crash", Rate(count=1, of=2), 1),
        ("missing-capability", Rate(count=2, of=4), 2),
    ]
    recorder.record_run([passing] * 10)
    assert set(recorder.get_finding_states().values()) == {"resolved"}


def test_concurrent_conclusions_give_a_consistent_history(postgres_database):
    recorder = RunRecorder(postgres_database)
    runs = [recorder.start_run() for _ in range(6)]
    for run in runs[::2]:
        recorder.save_traces(run, check=[build_detection()])
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(recorder.conclude_run, runs))
    [finding] = recorder.call_with_project(list_project_findings)
    states = [entry.state for entry in reversed(recorder.call_with_project(get_finding, finding.id).history)]
    assert states == ["new", "resolved", "regressed", "resolved", "regressed", "resolved"]
