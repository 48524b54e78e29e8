"""A serialized run on real worker processes."""

import json
import sys

import psutil

from tests.support.lockers import is_process_running
from tests.support.runs import wait_until

APPEND_SCRIPT = "import sys; open(sys.argv[1], 'a').write(' '.join(sys.argv[2:]) + '\\n')"


def declare_serial_server(cluster, log_path):
    """Declares a server that workers start, with hooks that append their name to `log_path`."""

    def build_hook(*words):
        return {"command": [sys.executable, "-S", "-c", APPEND_SCRIPT, str(log_path), *words]}

    hooks = {"before_conversation": [build_hook("begin")], "after_run": [build_hook("finish")]}
    hooks["after_conversation"] = [build_hook("reset"), build_hook("drop", "${hubbub.conversation_id}")]
    start = cluster.store.build_command("--http=${hubbub.port}")
    path = cluster.directory / "servers.json"
    config = json.loads(path.read_text())
    config["mcpServers"]["serial"] = {"start": start, "url": "http://127.0.0.1:${hubbub.port}/mcp", "hooks": hooks}
    path.write_text(json.dumps(config))


def list_server_pids(worker):
    children = psutil.Process(worker.process.pid).children()
    return [child.pid for child in children if any(argument.startswith("--http=") for argument in child.cmdline())]


def test_a_killed_worker_leaves_no_overlapping_writer_and_no_server(cluster, tmp_path):
    workers = cluster.scale_workers(2)
    declare_serial_server(cluster, log_path := tmp_path / "hooks.log")
    goals = cluster.create_goal_tags(3, "WRITE")
    cluster.release_conversations(only=goals[:1])
    run = cluster.launch_run(goals, server={"declared": "serial"}, concurrency=3)
    wait_until(lambda: cluster.get_held_goals() == {goals[1]})
    (victim,) = (worker for worker in workers if worker.held_goals)
    (survivor,) = (worker for worker in workers if worker is not victim)
    (server_pid,) = list_server_pids(victim)
    assert list_server_pids(survivor) == []

    victim.kill()
    wait_until(lambda: cluster.get_held_goals() == {goals[2]})
    assert not is_process_running(server_pid)
    cluster.release_conversations()
    ended = run.wait_until_finished()

    assert [ended[goal]["ending"] for goal in goals] == ["out-of-turns", "interrupted", "out-of-turns"]
    lines = log_path.read_text().splitlines()
    assert [line for line in lines if not line.startswith("drop")] == ["begin", "reset"] * 4 + ["finish"]
    assert {f"drop {conversation['id']}" for conversation in ended.values()} <= set(lines)
    assert run.get_json()["hooks"].items() >= {"serial": True, "cleanup": "done"}.items()
    assert list_server_pids(survivor) == []
