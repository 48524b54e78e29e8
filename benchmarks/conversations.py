"""The CPU, memory and wall time of conversations in embedded mode."""

import shutil
import statistics
import subprocess
from pathlib import Path

from benchmarks.environment import (
    BUYER_PERSONA,
    HUBBUB_COMMAND,
    STORE_COMMAND,
    TURN_COUNT,
    TWELVE_TOOLS_OPTION,
    fetch_model_counters,
    require_tool_calls,
)
from tests.support.provider_formats import PROVIDER_KEYS

ROUTE_MODELS = (
    "openai/gpt-5.4-mini",
    "openai/responses/gpt-5.4-mini",
    "anthropic/claude-haiku-4-5",
    "gemini/gemini-3.8-flash",
)
SHORT_RUN_SIZE, LONG_RUN_SIZE, CONCURRENCY, ROUND_COUNT = 100, 1100, 50, 5
PEER_DIRECTORY = Path(__file__).with_name("peer")


def measure_cpu(environment):
    """CPU time for one conversation, compared with @mcpjam/sdk."""
    model_url, store = environment.start_model(), environment.start_store_server()
    if not shutil.which("npm"):
        hubbub_ms = measure_embedded_cpu_ms(environment, model_url, store)
        yield f"Hubbub {hubbub_ms:.1f} ms; the peer needs Node.js and npm, which are missing"
        return
    environment.env["DO_NOT_TRACK"] = "1"
    peers = {release: _install_peer(environment, release, model_url, store) for release in ("fastest", "latest")}
    ratios = {release: [] for release in peers}
    for _ in range(ROUND_COUNT):
        hubbub_ms = measure_embedded_cpu_ms(environment, model_url, store)
        for release, build_command in peers.items():
            peer_ms = _measure_marginal_cpu_ms(environment, model_url, build_command)
            ratios[release].append(hubbub_ms / peer_ms)
            yield f"Hubbub {hubbub_ms:.1f} ms, the peer's {release} release {peer_ms:.1f} ms"
    for release, release_ratios in ratios.items():
        yield f"median ratio to the {release} release {statistics.median(release_ratios):.2f}"


def _install_peer(environment, release, model_url, store):
    directory = shutil.copytree(PEER_DIRECTORY / release, environment.directory / release)
    script = shutil.copy(PEER_DIRECTORY / "run.mjs", directory)
    subprocess.run(["npm", "install", "--silent", "--ignore-scripts"], cwd=directory, check=True)
    return lambda count: ["node", script, count, CONCURRENCY, model_url, store["url"]]


def measure_routes(environment):
    """CPU time for one conversation in each provider's wire format."""
    model_url, store = environment.start_model(), environment.start_store_server()
    environment.env |= {**PROVIDER_KEYS, "ANTHROPIC_API_BASE": model_url, "GEMINI_API_BASE": f"{model_url}/v1beta"}
    # Anthropic's schemas carry no numeric bounds, so the scripted user gives the lowest rating, and must not give up.
    personas = [BUYER_PERSONA | {"patience": TURN_COUNT + 1}]
    for model in ROUTE_MODELS:
        cpu_ms = measure_embedded_cpu_ms(environment, model_url, store, model=model, personas=personas)
        yield f"{model}: {cpu_ms:.1f} ms"


def measure_high_concurrency(environment):
    """1,000 concurrent conversations, with a model latency of 2 s."""
    model_url = environment.start_model("--latency=2")
    usage = environment.measure_command(
        *HUBBUB_COMMAND,
        "run",
        environment.write_suite(environment.start_store_server(), repeats=1000, concurrency=1000),
    )
    counters = require_tool_calls(model_url, 1000)
    model_seconds = counters["requests"] / 1000 * 2
    yield f"{(counters['last'] - counters['first']) / model_seconds:.2f}x the model's time, {usage.peak_megabytes} MB"


def measure_memory(environment):
    """Peak memory as a run grows tenfold."""
    model_url, store = environment.start_model(), environment.start_store_server()
    for count in (1000, 10_000):
        usage = environment.measure_command(
            *HUBBUB_COMMAND, "run", environment.write_suite(store, repeats=count, concurrency=CONCURRENCY)
        )
        require_tool_calls(model_url, count)
        yield f"{count:,} conversations: {usage.peak_megabytes} MB, {usage.wall_seconds:.0f} s"


def measure_stdio(environment):
    """A swarm over stdio, where each conversation starts a Python server."""
    model_url, server = environment.start_model(), {"command": [*STORE_COMMAND, TWELVE_TOOLS_OPTION]}
    environment.measure_command(
        *HUBBUB_COMMAND, "run", environment.write_suite(server, repeats=200, concurrency=CONCURRENCY)
    )
    counters = fetch_model_counters(model_url)
    startup_cpu_seconds = min(environment.measure_command(*STORE_COMMAND, "--help").cpu_seconds for _ in range(10))
    seconds_per_conversation = (counters["last"] - counters["first"]) / 200
    yield (
        f"{seconds_per_conversation * 1000:.0f} ms of wall time for each; "
        f"starting the server takes {startup_cpu_seconds * 1000:.0f} ms of CPU"
    )


def measure_embedded_cpu_ms(environment, model_url, store, **suite_fields):
    return _measure_marginal_cpu_ms(
        environment,
        model_url,
        lambda count: [
            *HUBBUB_COMMAND,
            "run",
            environment.write_suite(store, repeats=count, concurrency=CONCURRENCY, **suite_fields),
        ],
    )


def _measure_marginal_cpu_ms(environment, model_url, build_command):
    """Subtract a short run from a long run, which excludes start-up."""
    seconds = {}
    for count in (SHORT_RUN_SIZE, LONG_RUN_SIZE):
        seconds[count] = environment.measure_command(*build_command(count)).cpu_seconds
        require_tool_calls(model_url, count)
    return (seconds[LONG_RUN_SIZE] - seconds[SHORT_RUN_SIZE]) / (LONG_RUN_SIZE - SHORT_RUN_SIZE) * 1000
