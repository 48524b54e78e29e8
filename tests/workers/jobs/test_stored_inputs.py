"""Jobs that release 0.1.0 queued still run. The kinds and keys here are literals, as that release stored them."""

from sqlalchemy import select

from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.service import create_run
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.runs import RunKind
from hubbub_workers.runner.thread import RunnerThread
from tests.support.runs import build_suite, wait_until

OWNER = "test-command"


def test_each_stored_kind_runs_with_its_stored_input(run_suite, store_server, model, database):
    server = store_server.start_http_server("stack-trace")
    check_run = run_suite(server, "check")
    finding = next(finding for finding in check_run.report.findings if finding.kind == "internal-leak")
    fix_input = {"finding": finding.id, "kind": "bad-arguments", "tool": "get_order", "title": "Title", "detail": ""}
    fix_input |= {"proposer": "openai/scripted", "traces": [], "seen": [], "held_out": [], "related": []}
    stored_inputs = {
        "amend": {"chat": "deleted-chat"},
        "analyse": {"run": check_run.id},
        "call": {"tool": "get_order", "arguments": {"order_id": "STORED-1"}},
        "check": {"failed_look": [{"type": "fault", "cause": "unreachable", "detail": "connection refused"}]},
        "conclude": {},
        "fix": fix_input,
        "look": {},
        "personas": {"audience": "Buyers", "count": 1, "keep": False},
        "relay": {"tool": "get_order", "entries": []},
        "replay": {"finding": finding.model_dump(mode="json", exclude={"history"})},
        "warm": {},
    }
    assert set(stored_inputs) <= set(JobKind)
    with database.open_write_session() as session:
        project = session.get_one(ProjectRow, session.get_one(RunRow, check_run.id).project_id)
        for kind, stored_input in stored_inputs.items():
            run = create_run(session, project, build_suite(server, clients=["spec"]), RunKind.JOB, owner=OWNER)
            run.trusted = True
            session.add(JobRow(run_id=run.id, kind=kind, input=stored_input))

    def load_ended_jobs():
        with database.open_read_session() as session:
            query = select(JobRow, RunRow.stop).join(RunRow).where(RunRow.owner == OWNER, JobRow.status == "ended")
            return {job.kind: (job, stop) for job, stop in session.execute(query)}

    with RunnerThread(database, owner=OWNER):
        wait_until(lambda: len(load_ended_jobs()) == len(stored_inputs))
    jobs = load_ended_jobs()
    assert {kind: job.error for kind, (job, _) in jobs.items() if job.error} == {}
    assert {kind: stop for kind, (_, stop) in jobs.items() if stop} == {"check": "server"}
    results = {kind: job.result for kind, (job, _) in jobs.items()}
    assert (results["look"]["connected"], results["replay"]["result"]) == (True, "present")
    assert results["analyse"]["traces"] > 0
    assert (set(results["personas"]), set(results["fix"])) == ({"personas", "unreached", "gaps"}, {"rewordings"})
    assert {"order_id": "STORED-1"} in [
        call.get("arguments") for call in store_server.get_received_params("tools/call")
    ]
