import argparse

from benchmarks import commands, conversations, cost, guests, interfaces, pages, sizes, workers
from benchmarks.environment import BenchmarkEnvironment

BENCHMARKS = {
    "cpu": conversations.measure_cpu,
    "routes": conversations.measure_routes,
    "crowd": conversations.measure_high_concurrency,
    "memory": conversations.measure_memory,
    "stdio": conversations.measure_stdio,
    "deployed": workers.measure_worker_cpu,
    "scaling": workers.measure_scaling,
    "cache": cost.measure_cache_hits,
    "estimate": cost.measure_estimate_error,
    "first_token": guests.measure_first_token_latency,
    "commands": commands.measure_commands,
    "interfaces": interfaces.measure_interfaces,
    "pages": pages.measure_pages,
    "large_check": sizes.measure_large_check,
    "storage": sizes.measure_storage,
    "watchers": sizes.measure_watchers,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run the benchmarks. Use an idle machine.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown_names := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark named {unknown_names.pop()}")
for name in names:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
    with BenchmarkEnvironment() as environment:
        for line in BENCHMARKS[name](environment):
            print(f"  {line}", flush=True)
