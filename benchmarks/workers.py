"""The CPU time and scaling of Celery workers, with Postgres and Redis."""

from benchmarks.conversations import CONCURRENCY, measure_embedded_cpu_ms
from benchmarks.environment import HUBBUB_COMMAND, get_cpu_seconds, require_tool_calls

WORKER_CAPACITY = 20


def measure_worker_cpu(environment):
    """A Celery worker's CPU time for one conversation, compared with embedded mode."""
    model_url, store = environment.start_model(), environment.start_store_server()
    embedded_ms = measure_embedded_cpu_ms(environment, model_url, store)
    environment.start_postgres_and_redis()
    service, worker = environment.start_service(), environment.spawn_process(*HUBBUB_COMMAND, "worker")
    seconds = {}
    for count in (10, 100, 2100):
        cpu_before = get_cpu_seconds(worker)
        _measure_run_seconds(environment, service, model_url, store, count, CONCURRENCY)
        seconds[count] = get_cpu_seconds(worker) - cpu_before
    worker_ms = (seconds[2100] - seconds[100]) / 2
    yield f"worker {worker_ms:.1f} ms, embedded {embedded_ms:.1f} ms, ratio {worker_ms / embedded_ms:.2f}"


def measure_scaling(environment):
    """Four workers compared with one, each limited to 20 conversations, with a model latency of 0.2 s."""
    model_url, store = environment.start_model("--latency=0.2"), environment.start_store_server()
    environment.start_postgres_and_redis()
    environment.env["HUBBUB_WORKER_CAPACITY"] = str(WORKER_CAPACITY)
    service, seconds = environment.start_service(), {}
    for worker_count, added_count in ((1, 1), (4, 3)):
        for _ in range(added_count):
            environment.spawn_process(*HUBBUB_COMMAND, "worker")
        # The first run lets each worker start, and load litellm.
        _measure_run_seconds(environment, service, model_url, store, 8 * WORKER_CAPACITY, 4 * WORKER_CAPACITY)
        seconds[worker_count] = _measure_run_seconds(
            environment, service, model_url, store, 16 * WORKER_CAPACITY, 4 * WORKER_CAPACITY
        )
    yield f"one {seconds[1]:.1f} s, four {seconds[4]:.1f} s, {seconds[1] / seconds[4]:.2f}x faster"


def _measure_run_seconds(environment, service, model_url, store, count, concurrency):
    """Execute a run, and return the seconds from its first model call to its last."""
    environment.measure_command(
        *HUBBUB_COMMAND,
        "run",
        "--service",
        service.base_url,
        environment.write_suite(store, repeats=count, concurrency=concurrency),
    )
    counters = require_tool_calls(model_url, count)
    return counters["last"] - counters["first"]
