"""Runs on real worker processes."""

import signal
import time
from contextlib import closing, contextmanager, suppress

import psutil
import psycopg

from hubbub.core.settings import Settings
from hubbub.core.wakeups import WAKEUP_TASK_NAME, create_celery_app
from tests.support.runs import wait_until


def launch_partly_finished_run(cluster, **fields):
    """Return a run with 4 conversations finished, 8 blocked after their tool call, and 4 still queued."""
    goals = cluster.create_goal_tags(16, "READ", "WRITE")
    cluster.release_conversations(only=goals[:4])
    run = cluster.launch_run(goals, concurrency=8, **fields)
    wait_until(lambda: len(cluster.get_held_goals()) == 8 and run.get_json("/progress")["ended"] == 4)
    return run


def assert_recovered(ended, lost_goals=()):
    """Assert that of the `lost_goals`, READ goals were retried and WRITE goals were not. The rest ran once."""
    for goal, conversation in ended.items():
        was_retried, was_interrupted = (
            goal in lost_goals and goal.startswith("READ"),
            goal in lost_goals and goal.startswith("WRITE"),
        )
        expected = ("interrupted", "unknown", 1) if was_interrupted else ("out-of-turns", "met", 1 + was_retried)
        assert (conversation["ending"], conversation["outcome"], conversation["attempt"]) == expected, goal


def select_worker_with_both_goal_kinds(workers):
    """Prefer a worker that holds both READ and WRITE goals."""
    return max(workers, key=lambda worker: len({goal[0] for goal in worker.held_goals}))


def test_a_run_spreads_over_workers_within_its_concurrency(cluster):
    workers = cluster.scale_workers(2)
    run = launch_partly_finished_run(cluster)
    assert [len(worker.held_goals) for worker in workers] == [4, 4]
    assert cluster.get_metric('hubbub_conversations{status="running"}') == 8
    assert cluster.get_metric('hubbub_conversations{status="queued"}') == 4
    cluster.release_conversations()
    assert_recovered(run.wait_until_finished())


def test_the_budget_holds_across_workers(cluster):
    workers = cluster.scale_workers(2)
    initial_counts = [len(worker.model.requests) for worker in workers]
    run = cluster.launch_run(cluster.create_goal_tags(100, "READ"), concurrency=8, budget={"tokens": 120_000})
    # Otherwise a worker that has already loaded its provider could spend the budget before a new worker is ready.
    wait_until(lambda: all(worker.held_goals for worker in workers))
    cluster.release_conversations()
    run.wait_until_finished()
    calls = [len(worker.model.requests) - count for worker, count in zip(workers, initial_counts, strict=True)]
    usage = run.get_json("/summary")["usage"]
    assert run.get_json()["stop"] == "budget"
    assert min(calls) > 0
    assert 60_000 < sum(entry["input_tokens"] + entry["output_tokens"] for entry in usage) <= 120_000


def test_a_large_run_does_not_starve_a_small_one_and_can_be_cancelled(cluster):
    cluster.scale_workers(2)
    large_goals, small_goals = cluster.create_goal_tags(60, "READ"), cluster.create_goal_tags(1, "READ")
    large = cluster.launch_run(large_goals, concurrency=100)
    wait_until(lambda: len(cluster.get_held_goals()) == 12)
    small = cluster.launch_run(small_goals)
    wait_until(lambda: small.get_json()["status"] == "running")
    cluster.release_conversations(only=[large_goals[0], *small_goals])
    assert_recovered(small.wait_until_finished())

    cluster.api.post(f"{large.path}/cancel").raise_for_status()
    endings = [conversation["ending"] for conversation in large.wait_until_finished().values()]
    assert (endings.count("out-of-turns"), endings.count("cancelled")) == (1, 59)


def test_repeated_messages_and_the_loss_of_redis_and_the_service_change_nothing(cluster):
    cluster.scale_workers(2)
    run = launch_partly_finished_run(cluster)
    with create_celery_app(Settings(redis_url=cluster.redis.url)) as app:
        for _ in range(4):
            app.send_task(WAKEUP_TASK_NAME, task_id="the-same-message")
    wait_until(lambda: cluster.redis.client.llen("hubbub") == 0)
    cluster.redis.client.flushall()
    cluster.service.kill()
    cluster.redis.stop()
    try:
        cluster.start_service()
        cluster.release_conversations()
        assert_recovered(run.wait_until_finished())
        assert_recovered(cluster.launch_run(cluster.create_goal_tags(1, "WRITE")).wait_until_finished())
    finally:
        cluster.redis.start()

    with create_celery_app(Settings(redis_url=cluster.redis.url)) as app:
        app.send_task(WAKEUP_TASK_NAME)
    wait_until(lambda: cluster.redis.client.llen("hubbub") == 0)


@contextmanager
def hold_stalled_transaction(cluster):
    """Simulate a worker that freezes in a pipeline of statements. No Postgres timeout releases its locks."""
    with closing(psycopg.connect(cluster.env["HUBBUB_DATABASE_URL"], application_name="hubbub")) as connection:
        connection.pgconn.enter_pipeline_mode()
        connection.pgconn.send_query_params(b"SELECT id FROM runs FOR UPDATE", None)
        connection.pgconn.send_flush_request()
        connection.pgconn.flush()
        assert connection.pgconn.get_result().ntuples
        yield


def test_a_frozen_worker_is_replaced_and_writes_nothing_when_it_resumes(cluster):
    workers = cluster.scale_workers(2)
    run = launch_partly_finished_run(cluster)
    frozen = select_worker_with_both_goal_kinds(workers)
    lost_goals = frozen.held_goals.copy()
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        with hold_stalled_transaction(cluster):
            cluster.release_conversations()
            assert_recovered(ended := run.wait_until_finished(), lost_goals)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    wait_until(lambda: frozen.has_logged("its work has been requeued"))
    wait_until(lambda: cluster.get_metric("hubbub_workers") == 2)
    assert run.wait_until_finished() == ended


def test_work_that_ends_while_postgres_is_down_for_longer_than_a_lease_is_saved(cluster):
    workers = cluster.scale_workers(2)
    run = launch_partly_finished_run(cluster)
    cluster.postgres.stop()
    try:
        outage_started_at = time.monotonic()
        cluster.release_conversations()
        assert (cluster.get_status("/healthz"), cluster.get_status("/readyz")) == (200, 503)
        wait_until(
            lambda: (
                time.monotonic() > outage_started_at + cluster.lease_seconds
                and not any(worker.held_goals for worker in workers)
            )
        )
    finally:
        cluster.postgres.start()
    wait_until(lambda: cluster.get_status("/readyz") == 200)
    assert_recovered(run.wait_until_finished())


def test_the_logs_are_json_and_have_no_entry_per_call(cluster):
    workers = cluster.scale_workers(2)
    initial_counts = [len(worker.read_log()) for worker in workers]
    cluster.release_conversations()
    cluster.launch_run(cluster.create_goal_tags(10, "READ")).wait_until_finished()

    def get_new_messages():
        entries = [
            entry
            for worker, initial_count in zip(workers, initial_counts, strict=True)
            for entry in worker.read_log()[initial_count:]
        ]
        # Celery logs at unpredictable times: a warning when run as root, and reconnections after a Redis restart.
        celery_loggers = ("py.warnings", "celery", "kombu")
        return [entry["message"] for entry in entries if not entry["logger"].startswith(celery_loggers)]

    assert sorted(get_new_messages()) == ["a run is concluding", "a run is finished", "a run is running"]
    assert {entry["logger"] for entry in cluster.service.read_log() if entry["level"] == "info"} == {"hubbub.requests"}


def test_kill_9_and_then_a_conversation_that_kills_each_worker_that_takes_it(cluster):
    workers = cluster.scale_workers(2)
    goals = (
        cluster.create_goal_tags(2, "READ", "WRITE")
        + cluster.create_goal_tags(1, "KILL")
        + cluster.create_goal_tags(5, "READ", "WRITE")
    )
    kill_goal = goals[2]
    run = cluster.launch_run(goals, concurrency=8, server={"name": "store", "declared": "store"})
    wait_until(lambda: len(cluster.get_held_goals()) == 8 and run.get_trace(kill_goal, attempt=1))
    target_worker = next(worker for worker in workers if kill_goal in worker.held_goals)
    lost_goals, servers = (
        target_worker.held_goals.copy(),
        psutil.Process(target_worker.process.pid).children(recursive=True),
    )
    assert len(servers) >= 4

    target_worker.kill()
    cluster.is_kill_enabled = True
    cluster.release_conversations(only=set(goals) - lost_goals)
    wait_until(lambda: not any(map(is_alive, servers)))
    wait_until(lambda: not cluster.workers)
    cluster.release_conversations()
    cluster.start_worker()
    wait_until(lambda: not cluster.workers)
    cluster.start_worker()

    ended = run.wait_until_finished()
    assert (ended[kill_goal]["ending"], ended[kill_goal]["attempt"], ended[kill_goal]["blame"]) == (
        "interrupted",
        3,
        "hubbub",
    )
    assert run.get_trace(kill_goal, attempt=1)[0]["goal"] == kill_goal
    assert {goal for goal in goals if ended[goal]["outcome"] != "met"} == {
        g for g in lost_goals if not g.startswith("READ")
    }
    assert {goal[0] for goal in lost_goals} == set("RWK")
    assert [cluster.get_writes()[goal] for goal in goals if goal.startswith("WRITE")] == [1, 1, 1]


def test_sigterm_drains_and_requeues_unfinished_work_even_with_redis_down(cluster):
    (worker,) = cluster.scale_workers(1)
    released_goal, writer, reader, unclaimed = goals = cluster.create_goal_tags(4, "WRITE", "WRITE", "READ", "READ")
    run = cluster.launch_run(goals, concurrency=3)
    wait_until(lambda: len(cluster.get_held_goals()) == 3)
    cluster.redis.stop()
    try:
        worker.process.terminate()
        wait_until(lambda: worker.has_logged("is draining"))
        cluster.release_conversations(only=[released_goal])
        assert worker.process.wait(60) == 0
    finally:
        cluster.redis.start()
    assert {
        goal: (entry["status"], entry["ending"], entry["attempt"]) for goal, entry in run.get_conversations().items()
    } == {
        released_goal: ("ended", "out-of-turns", 1),
        writer: ("ended", "interrupted", 1),
        reader: ("queued", None, 1),
        unclaimed: ("queued", None, 0),
    }
    assert "cancel_order" in str(run.get_trace(writer))
    assert cluster.get_metric("hubbub_workers") == 0
    cluster.api.delete(run.path).raise_for_status()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
