"""The time of each feature through each interface, on a small and a large project."""

import base64
import os
import sys
import time
from dataclasses import dataclass
from unittest.mock import patch

import psutil

import hubbub_sdk
from benchmarks.environment import BUYER_PERSONA, STORE_COMMAND
from benchmarks.interface_drivers import ProjectDriver

INTERFACES = ("CLI", "Python", "pytest", "MCP", "API", "page")
CLIENTS = ["spec", "copilot-vscode"]
FIRST_GOAL = "Find order 0."


@dataclass(frozen=True)
class ProjectSize:
    slug: str
    tool_count: int
    goal_count: int
    """Each goal has one conversation for each of CLIENTS."""
    started_server_count: int
    recorded_call_count: int


SIZES = (ProjectSize("small", 12, 4, 4, 20), ProjectSize("large", 100, 100, 20, 2000))


def measure_interfaces(environment):
    """Seconds for each feature, as small/large: 12 or 100 tools, and 8 or 200 conversations."""
    environment.start_model("--varied")
    options = ("--fault=stack-trace", "--fault=large-result")
    servers = [environment.start_store_server(*options, f"--tools={size.tool_count - 7}") for size in SIZES]
    workload_processes = psutil.Process().children()
    service = environment.start_service()
    environment.sign_in(service)
    wall_seconds, cpu_seconds = {}, {}
    with patch.dict(os.environ, environment.env, clear=True):
        for size, server in zip(SIZES, servers, strict=True):
            for feature, operations in _iter_features(environment, service, size, server):
                for interface, operation in operations.items():
                    started_at, cpu_before = time.monotonic(), _get_cpu_seconds(workload_processes)
                    operation()
                    key = (feature, interface)
                    wall_seconds.setdefault(key, []).append(time.monotonic() - started_at)
                    cpu_seconds.setdefault(key, []).append(_get_cpu_seconds(workload_processes) - cpu_before)
    yield "CLI and pytest include process start-up. A page is fetched, and starts no run."
    yield from _format_table("wall time", wall_seconds)
    yield from _format_table("CPU time", cpu_seconds)


def _iter_features(environment, service, size, server):
    """Yield each feature's name and its operation by interface. A feature reads what the earlier ones stored."""
    suite = _write_suite(environment, size.slug, server, size.goal_count)
    # This loads the modules of a run in this process and in the service.
    check = hubbub_sdk.check_server(suite)
    baseline_run = hubbub_sdk.run_swarm(suite)
    driver = ProjectDriver(environment, service, size.slug, suite)
    driver.launch_api_run(selection={"goal": [FIRST_GOAL]})
    driver.launch_agent_run("start_swarm", goal=FIRST_GOAL)
    finding = next(finding for finding in baseline_run.findings if finding.severity == "error")
    yield from _list_run_features(environment, driver, suite, baseline_run.run.number, finding.id).items()
    yield from _list_read_features(environment, driver, size.slug, check, baseline_run.run.number).items()
    isolated_suite = _write_isolated_suite(environment, size)
    operations = {
        "CLI": lambda: driver.run_command("run", isolated_suite),
        "Python": lambda: hubbub_sdk.run_swarm(isolated_suite),
    }
    yield "start, hooks, identity", operations
    yield "record", {"CLI": lambda: driver.record_calls(size.recorded_call_count)}


def _list_run_features(environment, driver, suite, number, finding_id):
    reply_path = environment.directory / "replies.zst"
    reply_path.write_bytes(driver.fetch_resource(f"runs/{number}/reply-cache").content)

    def build_run_operations(flags, options, body):
        return {
            "CLI": lambda: driver.run_command("run", suite, *flags),
            "Python": lambda: hubbub_sdk.run_swarm(suite, **options),
            "API": lambda: driver.launch_api_run(**body),
        }

    return {
        "check": {
            "CLI": lambda: driver.run_command("check", suite),
            "Python": lambda: hubbub_sdk.check_server(suite),
            "pytest": lambda: driver.run_pytest("-m", "not hubbub_model"),
            "MCP": lambda: driver.launch_agent_run("start_check"),
            "API": lambda: driver.launch_api_run(kind="check"),
        },
        "dry run": {
            "CLI": lambda: driver.run_command("run", suite, "--dry-run"),
            "API": lambda: driver.post_resource("runs/estimate"),
            "page": lambda: driver.fetch_page("launch"),
        },
        "run with diagnosis": build_run_operations([], {}, {})
        | {"pytest": driver.run_pytest, "MCP": lambda: driver.launch_agent_run("start_swarm")},
        "--goal": build_run_operations(
            ["--goal", FIRST_GOAL], {"goals": [FIRST_GOAL]}, {"selection": {"goal": [FIRST_GOAL]}}
        )
        | {"MCP": lambda: driver.launch_agent_run("start_swarm", goal=FIRST_GOAL)},
        "--failed": build_run_operations(
            ["--failed", number], {"failed": number}, {"selection": {"failed": f"{number}"}}
        ),
        "--finding": build_run_operations(
            ["--finding", finding_id], {"finding": finding_id}, {"selection": {"finding": finding_id}}
        )
        | {"MCP": lambda: driver.launch_agent_run("confirm_fix", finding_id=finding_id)},
        "--incremental": build_run_operations(
            ["--incremental", number], {"incremental": number}, {"incremental": f"{number}"}
        ),
        "--reply-cache": build_run_operations(
            ["--reply-cache", reply_path],
            {"reply_cache": reply_path},
            {"reply_cache": base64.b64encode(reply_path.read_bytes()).decode()},
        ),
    }


def _list_read_features(environment, driver, slug, check, number):
    run, output_path = f"{slug}/{number}", environment.directory / "report"
    other_number = driver.fetch_resource("runs?kind=run").json()["items"][0]["number"]
    finding = next(finding for finding in check.findings if finding.severity == "error")
    trace_id = finding.evidence[0].conversation
    return {
        "report": {
            "CLI": lambda: driver.run_command("show", run, f"--json={output_path}"),
            "Python": lambda: hubbub_sdk.get_report(run),
            "MCP": lambda: driver.call_agent_tool("get_run", run_number=number),
            "API": lambda: driver.fetch_resource(f"runs/{number}/report"),
            "page": lambda: driver.fetch_page(f"runs/{number}"),
        },
        "HTML report": {
            "CLI": lambda: driver.run_command("show", run, f"--html={output_path}"),
            "API": lambda: driver.fetch_resource(f"runs/{number}/report.html"),
            "page": lambda: driver.fetch_page(f"runs/{number}/report.html"),
        },
        "comparison": {
            "CLI": lambda: driver.run_command("compare", run, f"{slug}/{other_number}"),
            "Python": lambda: hubbub_sdk.compare_runs(run, f"{slug}/{other_number}"),
            "API": lambda: driver.fetch_resource(f"runs/{number}/comparison/{other_number}"),
            "page": lambda: driver.fetch_page(f"compare?a={number}&b={other_number}"),
        },
        "finding": {
            "CLI": lambda: driver.run_command("show", finding.id, "--markdown"),
            "Python": lambda: hubbub_sdk.render_finding(finding.id),
            "MCP": lambda: driver.call_agent_tool("get_finding", finding_id=finding.id),
            "API": lambda: driver.fetch_resource(f"findings/{finding.id}"),
            "page": lambda: driver.fetch_page(f"findings/{finding.id}"),
        },
        "the check's trace": {
            "CLI": lambda: driver.run_command("show", trace_id),
            "Python": lambda: hubbub_sdk.get_trace(trace_id),
            "API": lambda: driver.fetch_resource(f"conversations/{trace_id}/trace"),
            "page": lambda: driver.fetch_page(f"conversations/{trace_id}"),
        },
    }


def _write_suite(environment, slug, server, goal_count, **fields):
    goals = [{"want": f"Find order {index}."} for index in range(goal_count)]
    for goal in goals[3::4]:
        goal["expect"] = {"says": ["a text that the scripted model never says"]}
    # A persona has at most 50 goals.
    personas = [
        BUYER_PERSONA | {"name": f"Buyer {start}", "goals": goals[start : start + 50]}
        for start in range(0, goal_count, 50)
    ]
    path = environment.write_suite(server, project=slug, personas=personas, clients=CLIENTS, concurrency=20, **fields)
    return path.rename(path.with_name(f"{slug}.hubbub.yaml"))


def _write_isolated_suite(environment, size):
    """Each conversation starts its own server, runs a hook, and connects as an identity."""
    server = {
        "start": [*STORE_COMMAND, "--http=${hubbub.port}"],
        "url": "http://127.0.0.1:${hubbub.port}/mcp",
        "identity": "buyer",
    }
    return _write_suite(
        environment,
        f"{size.slug}-isolated",
        server,
        size.started_server_count // len(CLIENTS),
        identities={"buyer": {"headers": {"X-Tenant": "buyer-${hubbub.conversation_id}"}}},
        hooks={"before_conversation": [{"command": [sys.executable, "-S", "-c", ""], "shared": False}]},
    )


def _get_cpu_seconds(excluded_processes):
    """Return the CPU time of this process and its descendants, including those that have exited."""
    root = psutil.Process()
    processes = (process for process in (root, *root.children()) if process not in excluded_processes)
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def _format_table(title, seconds_by_cell):
    def format_row(label, cells):
        return f"{label:<24}" + "".join(f"{cell:>12}" for cell in cells)

    def format_cell(values):
        return "/".join(f"{value:.{2 if value < 1 else 1}f}" for value in values)

    yield format_row(title, INTERFACES)
    for feature in dict.fromkeys(feature for feature, _ in seconds_by_cell):
        yield format_row(feature, (format_cell(seconds_by_cell.get((feature, name), ())) for name in INTERFACES))
