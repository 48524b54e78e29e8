import asyncio
import os
import sys
from contextlib import suppress

import psutil
import pytest

from hubbub.schemas.events import FaultEvent, ProcessOutputEvent
from hubbub.schemas.suite.server import Server
from tests.workers.mcp_client.servers import build_unruly_server, call_tool, wait_until


@pytest.fixture(params=[False, True], ids=["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param}


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def test_a_server_inherits_only_allowlisted_variables(connector, monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "HUBBUB_SECRET_KEY", "https_proxy", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, "set")
    async with connector(build_unruly_server(env={"OWN": "$HOME"}, cwd=str(tmp_path))) as connection:
        process_info = (await call_tool(connection, "environment")).result

    assert {"PATH", "https_proxy", "NODE_EXTRA_CA_CERTS"} <= set(process_info["env"])
    assert not {"OPENAI_API_KEY", "HUBBUB_SECRET_KEY", "HUBBUB_HOME"} & set(process_info["env"])
    assert (process_info["env"]["OWN"], process_info["cwd"]) == ("$HOME", str(tmp_path))
    assert process_info["session"] != os.getsid(0), "Ctrl-C at the terminal would reach it"


@pytest.mark.parametrize(
    ("command", "cwd", "cause", "advice"),
    [
        ("no-such-program", ".", "no-such-command", "Install it"),
        ("python server.py", ".", "no-such-command", "separate words"),
        ("plain", ".", "no-such-command", "write ./plain"),
        ("./missing", ".", "no-such-command", "Check the path"),
        ("./plain", ".", "not-executable", "chmod +x"),
        ("./crlf", ".", "not-executable", "line endings"),
        ("sh", "missing", "bad-directory", "Check `cwd`"),
    ],
)
async def test_a_command_that_cannot_start_names_the_cause(connector, tmp_path, command, cwd, cause, advice):
    (tmp_path / "plain").write_text("")
    (tmp_path / "crlf").write_bytes(b"#!/bin/sh\r\n")
    (tmp_path / "crlf").chmod(0o755)
    fault = await connector.expect_fault(Server(command=[command], cwd=str(tmp_path / cwd)))
    assert (fault.cause, fault.method) == (cause, None)
    assert advice in fault.detail


async def test_an_exit_at_the_start_gives_its_status_and_stderr(connector, store_server):
    fault = await connector.expect_fault(store_server.build_stdio_server("missing-variable"))
    assert (fault.cause, fault.status, fault.stderr) == ("exited", 1, "STORE_API_KEY is not set")


async def test_a_server_that_never_answers_times_out(connector):
    assert (await connector.expect_fault(Server(command=["sleep", "600"]), timeout=0.1)).cause == "timeout"


async def test_a_crash_is_attributed_once_to_the_pending_call(connector):
    async with connector(build_unruly_server()) as connection:
        calls = [
            await call_tool(connection, "die", stderr_text="out of cheese"),
            await call_tool(connection, "environment"),
        ]
        assert not connection.is_alive

    assert [each.error["cause"] for each in calls] == ["exited", "exited"]
    assert [(fault.tool, fault.status, fault.stderr) for fault in connector.get_events(FaultEvent)] == [
        ("die", 7, "out of cheese")
    ]


async def test_a_crash_between_calls_blames_no_tool(connector):
    async with connector(build_unruly_server()) as connection:
        assert (await call_tool(connection, "die", answer_first=True)).status == "ok"
        await wait_until(lambda: not connection.is_alive)
    assert [(fault.cause, fault.method, fault.tool) for fault in connector.get_events(FaultEvent)] == [
        ("exited", "tools/call", None)
    ]


async def test_a_closed_stdout_ends_the_connection(connector):
    async with connector(build_unruly_server()) as connection:
        assert "closed its standard output" in (await call_tool(connection, "close_stdout")).error["message"]


async def test_noise_and_a_byte_order_mark_are_recorded_and_skipped(connector, store_server):
    async with connector(store_server.build_stdio_server("banner-on-stdout", "byte-order-mark")) as connection:
        assert (await call_tool(connection, "list_orders")).status == "ok"
    noise = [output.text for output in connector.get_events(ProcessOutputEvent) if output.stream == "stdout"]
    assert noise == ["store server v1.0.0 running on stdio", "\ufeff"]


async def test_an_exception_propagates_and_the_process_group_is_killed(connector):
    with pytest.raises(KeyError):
        async with connector(build_unruly_server()) as connection:
            pids = (await call_tool(connection, "settle_in")).result["pids"]
            raise KeyError
    await wait_until(lambda: not any(map(is_running, pids)))
    assert not connector.get_events(FaultEvent)


async def test_cancelling_a_conversation_cancels_its_call(connector, store_server):
    async def run_conversation():
        async with connector(store_server.build_stdio_server("with-wait")) as connection:
            await call_tool(connection, "wait", ms=600_000)

    conversation = asyncio.create_task(run_conversation())
    await wait_until(store_server.get_called_tools)
    conversation.cancel()
    with pytest.raises(asyncio.CancelledError):
        await conversation
    assert [params["requestId"] for params in store_server.get_received_params("notifications/cancelled")] == [2]


PARENT_SCRIPT = """
import asyncio, sys, uvloop
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.mcp_client import ClientHandshake, NetworkContext, connect_to_server

async def main():
    options = {"trace": Trace(), "network": NetworkContext(), "timeout": 60}
    async with connect_to_server(Server(command=sys.argv[1:]), ClientHandshake({}), **options) as connection:
        print(*(await connection.call_tool("settle_in", {}, origin="fixed")).result["pids"], flush=True)
        await asyncio.sleep(600)

uvloop.run(main())
"""


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_no_server_outlives_a_kill_9(anyio_backend):
    parent_process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PARENT_SCRIPT, *build_unruly_server().command, stdout=-1
    )
    pids = [int(word) for word in (await parent_process.stdout.readline()).split()]
    assert list(map(is_running, pids)) == [True, True]
    parent_process.kill()
    await parent_process.wait()
    await wait_until(lambda: not any(map(is_running, pids)))


async def test_a_reply_without_a_newline_is_named_as_the_reason_for_a_timeout(connector):
    fault = await connector.expect_fault(Server(command=["sh", "-c", "printf {}; cat >/dev/null"]), timeout=1)
    assert "no newline" in fault.detail
