"""The latency of a guest's chat."""

import re
import statistics
import time

import httpx

from benchmarks.environment import HUBBUB_COMMAND, BenchmarkEnvironment

GUEST_COUNT, TURN_COUNT = 5, 4


def measure_first_token_latency(environment):
    """The time from the model sending its first token to the guest receiving it."""
    yield f"embedded: {_measure_latencies(environment, deployed=False)}"
    with BenchmarkEnvironment() as deployed_environment:
        yield f"deployed: {_measure_latencies(deployed_environment, deployed=True)}"


def _measure_latencies(environment, *, deployed):
    environment.start_model("--latency=0.3")
    suite = environment.write_suite(environment.start_store_server())
    if deployed:
        environment.start_postgres_and_redis()
    service = environment.start_service()
    if deployed:
        environment.spawn_process(*HUBBUB_COMMAND, "worker")
    environment.measure_command(*HUBBUB_COMMAND, "run", "--service", service.base_url, suite)
    link = service.post("/api/v1/projects/store/links", json={"kind": "preview", "client": "spec", "diagnose": False})
    latencies = [
        latency for _ in range(GUEST_COUNT) for latency in _iter_chat_latencies(link.raise_for_status().json()["url"])
    ]
    return f"median {statistics.median(latencies):.0f} ms, worst of {len(latencies)} {max(latencies):.0f} ms"


def _iter_chat_latencies(url):
    """The model begins each answer with the time at which it sent it."""
    with httpx.Client(base_url=httpx.URL(url).copy_with(path="/"), timeout=60) as guest:
        guest.get(url).raise_for_status()
        chat_url = guest.post(f"{url}/chats", json={"key": "0", "text": "Hello"}).raise_for_status().json()["url"]
        with guest.stream("GET", chat_url) as stream:
            timestamps = (
                int(timestamp) for line in stream.iter_lines() for timestamp in re.findall(r"sent-at-(\d+)", line)
            )
            last_timestamp = 0
            for turn in range(1, TURN_COUNT + 1):
                last_timestamp = next(timestamp for timestamp in timestamps if timestamp > last_timestamp)
                yield (time.time_ns() - last_timestamp) / 1e6
                time.sleep(1.5)
                entry = {"kind": "say", "text": "And now?"} if turn < TURN_COUNT else {"kind": "leave"}
                guest.post(chat_url, json={"key": str(turn), **entry}).raise_for_status()
