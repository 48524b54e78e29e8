import sys

from hubbub.schemas.events import EndedEvent, NoteEvent
from hubbub_sdk.backends.local import open_local_backend
from tests.support.lockers import is_process_running
from tests.support.runs import PERSONA, FinishedRun, build_suite

TOKEN = "tok-9f8e7d6c5b4a3210"


def build_script_hook(script, *arguments, **fields):
    return {"command": [sys.executable, "-S", "-c", script, *arguments], **fields}


def test_a_shared_reset_serializes_the_check_and_the_conversations(run_lockers, lockers):
    origin = lockers.start_server()
    paths = {"before_run": "/up", "before_conversation": "/reset", "after_conversation": "/end", "after_run": "/down"}
    hooks = {stage: [{"url": origin + path}] for stage, path in paths.items()}
    run = run_lockers({"url": f"{origin}/mcp"}, hooks=hooks, calls=[{"tool": "unlock_locker"}])

    events = [entry["event"] for entry in lockers.read_log(*paths.values(), "unlock_locker")]
    assert events == ["/up", *["/reset", "unlock_locker", "/end"] * 4, "/down"]
    assert [conversation.outcome for conversation in run.conversations] == ["met"] * 3
    assert (run.report.run.hooks.serial, run.report.run.hooks.cleanup) == (True, "done")
    assert isinstance(run.get_events()[-1], EndedEvent)


def test_two_runs_of_a_project_exclude_each_other(database, lockers, model):
    origin, model.call = lockers.start_server(), "unlock_locker"
    hooks = {"before_conversation": [{"url": f"{origin}/reset"}], "after_conversation": [{"url": f"{origin}/end"}]}
    suite = build_suite({"url": f"{origin}/mcp", "writes": "allow"}, hooks=hooks, repeats=2, personas=[PERSONA])
    with open_local_backend(database) as first_backend, open_local_backend(database) as second_backend:
        for run in [backend.launch_run(suite, "run") for backend in (first_backend, second_backend)]:
            FinishedRun(database, run)

    assert [entry["event"] for entry in lockers.read_log("/reset", "/end")] == ["/reset", "/end"] * 6


def test_a_hook_with_a_placeholder_is_not_serialized(run_lockers, lockers):
    hooks = {"before_conversation": [{"url": "http://127.0.0.1:${hubbub.port}/seed"}]}
    run = run_lockers(lockers.build_start_settings(), hooks=hooks)

    assert not run.report.run.hooks.serial
    seeded_pids = {entry["pid"] for entry in lockers.read_log("/seed")}
    assert len(seeded_pids.intersection(entry["pid"] for entry in lockers.read_log("unlock_locker"))) == 3


def test_a_failed_reset_stops_the_run_with_masked_output(run_lockers, lockers, model):
    origin = lockers.start_server()
    failing_hook = {"url": f"{origin}/fail", "headers": {"Authorization": f"Bearer {TOKEN}"}}
    hooks = {"before_conversation": [failing_hook], "after_run": [{"url": f"{origin}/down"}]}
    report = run_lockers({"url": f"{origin}/mcp"}, hooks=hooks).report

    assert report.verdict == "inconclusive"
    assert f"the before_conversation hook `POST {origin}/fail` answered HTTP 500" in report.run.stop_detail
    assert "Bearer ***" in report.run.stop_detail
    assert TOKEN not in report.model_dump_json()
    assert (len(lockers.read_log("/down")), report.run.hooks.cleanup) == (1, "done")
    assert (model.requests, report.findings) == ([], [])


def test_a_hanging_cleanup_is_killed_and_recorded(run_lockers, lockers, tmp_path):
    script = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
    hooks = {"after_run": [build_script_hook(script, timeout=2, cwd=str(tmp_path))]}
    report = run_lockers(lockers.build_start_settings(), hooks=hooks, repeats=1).report

    assert (report.verdict, report.run.hooks.cleanup) == ("inconclusive", "failed")
    assert report.run.reasons[0].endswith("did not finish within its timeout of 2 s")
    assert not is_process_running(int((tmp_path / "pid").read_text()))


def test_a_failed_cleanup_of_one_conversation_keeps_its_outcome(run_lockers, lockers):
    script = "import os, sys; sys.exit(f'{sys.argv[1]} is locked by {os.environ[\"DB_TOKEN\"]}')"
    hook = build_script_hook(script, "${hubbub.conversation_id}", env={"DB_TOKEN": TOKEN})
    run = run_lockers(lockers.build_start_settings(), hooks={"after_conversation": [hook]}, repeats=1)

    (conversation,), (note,) = run.conversations, run.get_events(NoteEvent)
    assert note.text.endswith(f"exited with status 1\n{conversation.id} is locked by ***")
    assert (conversation.outcome, run.report.verdict, run.report.run.hooks.cleanup) == ("met", "inconclusive", "failed")
