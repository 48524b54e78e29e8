"""Time, memory and storage with large catalogues, large results and many watchers."""

import sqlite3
import statistics
import sys
import time
from contextlib import ExitStack, closing

from benchmarks.environment import HUBBUB_COMMAND
from hubbub.runs.trace_blobs import decompress_json

LARGE_SERVER_COMMAND = (sys.executable, "-m", "benchmarks.large_server")
WATCHER_COUNT = 200


def measure_large_check(environment):
    """A check of 154 tools with results of 50 KB."""
    server = environment.start_server(*LARGE_SERVER_COMMAND, "--tools=154")
    suite = environment.write_suite(server, clients=["all"])
    usage = environment.measure_command(*HUBBUB_COMMAND, "check", suite, expected_statuses=(0, 1))
    stored_megabytes = sum(path.stat().st_size for path in environment.directory.glob("home/hubbub.db*")) / 1e6
    yield f"{usage.cpu_seconds:.1f} s of CPU, {usage.peak_megabytes} MB of memory, {stored_megabytes:.1f} MB stored"


def measure_storage(environment):
    """The stored trace of a 20-turn conversation in which every result is new."""
    environment.start_model()
    for run_number, result_bytes in enumerate((5_000, 50_000), 1):
        server = environment.start_server(*LARGE_SERVER_COMMAND, f"--result-bytes={result_bytes}", "--unique")
        suite = environment.write_suite(server, max_turns=20)
        environment.measure_command(*HUBBUB_COMMAND, "run", suite, expected_statuses=(0, 1, 3))
        yield f"results of {result_bytes:,} bytes: {_count_conversation_bytes(environment, run_number):,} bytes"


def measure_watchers(environment):
    """The latency of /readyz while 200 clients follow a run's event stream."""
    environment.start_model("--latency=0.5")
    suite = environment.write_suite(environment.start_store_server(), repeats=2000, concurrency=20)
    service = environment.start_service()
    environment.spawn_process(*HUBBUB_COMMAND, "run", "--service", service.base_url, suite)
    while not service.get("/api/v1/projects/store/runs/1").is_success:
        time.sleep(0.5)
    with ExitStack() as streams:
        for _ in range(WATCHER_COUNT):
            streams.enter_context(service.stream("GET", "/api/v1/projects/store/runs/1/events")).raise_for_status()
        latencies = []
        for _ in range(100):
            latencies.append(service.get("/readyz").raise_for_status().elapsed.total_seconds())
            time.sleep(0.1)
    yield f"median {statistics.median(latencies):.3f} s, maximum {max(latencies):.3f} s"


def _count_conversation_bytes(environment, run_number):
    """Return the size of the chunks of the run's conversation, and of the blobs that they refer to."""
    with closing(sqlite3.connect(environment.directory / "home/hubbub.db")) as database:
        [[run_id]] = database.execute("SELECT id FROM runs WHERE number = ?", [run_number])
        query = "SELECT events FROM chunks, conversations WHERE id = conversation_id AND run_id = ? AND kind = 'swarm'"
        chunks = [chunk for [chunk] in database.execute(query, [run_id])]
        blob_sizes = database.execute("SELECT hash, length(event) FROM blobs WHERE run_id = ?", [run_id]).fetchall()
    text = b"".join(map(decompress_json, chunks)).decode()
    return sum(map(len, chunks)) + sum(size for blob_hash, size in blob_sizes if blob_hash in text)
