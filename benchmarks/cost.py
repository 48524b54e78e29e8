"""What a run costs in tokens."""

import json
import statistics

from benchmarks.environment import HUBBUB_COMMAND, fetch_model_counters

PRICED_MODEL = "openai/gpt-4o-mini"
ROUND_COUNT = 7


def measure_cache_hits(environment):
    """The share of the assistant's input that a provider would serve from its cache."""
    model_url, store = environment.start_model("--cache"), environment.start_store_server()
    for client in ("spec", "copilot-vscode", "claude-desktop"):
        usage = _run_and_get_usage(
            environment, environment.write_suite(store, model=PRICED_MODEL, clients=[client], repeats=20, concurrency=8)
        )
        [assistant_usage] = [entry for entry in usage if entry["role"] == "assistant"]
        cached_share, saved_share = (
            assistant_usage["cached_tokens"] / assistant_usage["input_tokens"],
            assistant_usage["saved_usd"] / (assistant_usage["usd"] + assistant_usage["saved_usd"]),
        )
        counters = fetch_model_counters(model_url)
        repeated_share = counters["repeated_tokens"] / counters["assistant_tokens"]
        yield (
            f"{client}: {repeated_share:.0%} repeats a prefix; "
            f"OpenAI's rules cache {cached_share:.0%} and save {saved_share:.0%}"
        )


def measure_estimate_error(environment):
    """The estimate compared with actual usage, after one earlier run of 20 varied conversations."""
    environment.start_model("--varied", "--cache")
    store, service = environment.start_store_server(), environment.start_service()
    base_fields = {"model": PRICED_MODEL, "clients": ["spec", "copilot-vscode"], "repeats": 10}
    # The scripted model never searches for a tool, so the clients that defer tools cannot be measured.
    other_client_sets = (["claude-desktop", "chatgpt"], ["copilot-cli", "copilot-cloud", "gemini-cli"])
    override_sets = (
        {},
        {"repeats": 100},
        {"max_turns": 8, "repeats": 40},
        *({"clients": names} for names in other_client_sets),
    )
    for override_index, overrides in enumerate(override_sets):
        projects = (
            base_fields | {"project": f"store-{override_index}-{round_index}"} for round_index in range(ROUND_COUNT)
        )
        tokens, usd = zip(
            *(_measure_relative_errors(environment, service, store, fields, overrides) for fields in projects),
            strict=True,
        )
        yield f"{overrides or 'the same'}: tokens {_format_spread(tokens)}, dollars {_format_spread(usd)}"


def _measure_relative_errors(environment, service, store, fields, overrides):
    _run_and_get_usage(environment, environment.write_suite(store, **fields))
    estimate_result = (
        service.post(f"/api/v1/projects/{fields['project']}/runs/estimate", json=overrides).raise_for_status().json()
    )
    usage = _run_and_get_usage(environment, environment.write_suite(store, **fields | overrides))
    tokens = sum(entry["input_tokens"] + entry["output_tokens"] for entry in usage)
    return estimate_result["tokens"] / tokens - 1, estimate_result["usd"] / sum(entry["usd"] for entry in usage) - 1


def _format_spread(errors):
    return f"{statistics.median(errors):+.0%} ({min(errors):+.0%} to {max(errors):+.0%})"


def _run_and_get_usage(environment, suite):
    environment.measure_command(*HUBBUB_COMMAND, "run", suite, "--json", environment.directory / "report.json")
    return json.loads((environment.directory / "report.json").read_text())["summary"]["usage"]
