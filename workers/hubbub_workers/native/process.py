"""A client's process, which has a scratch home and inherits no variable."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE

from hubbub_workers.mcp_client.output_tail import OutputTail
from hubbub_workers.native.clients.base import LaunchContext, NativeClient
from hubbub_workers.native.errors import NativeClientError
from hubbub_workers.watchdog import signal_group, watchdog

_MAX_LINE_BYTES = 128 * 2**20
_EXIT_TIMEOUT_SECONDS = 5


@asynccontextmanager
async def run_client_process(
    client: NativeClient, context: LaunchContext, stderr_tail: OutputTail
) -> AsyncIterator[asyncio.subprocess.Process]:
    """The process group is killed on exit, or by the watchdog if Hubbub is killed."""
    try:
        command = client.configure(context)
        process = await asyncio.create_subprocess_exec(
            *command.arguments,
            env=_build_base_environment(context) | command.environment,
            cwd=context.workspace,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            limit=_MAX_LINE_BYTES,
            start_new_session=True,
        )
    except OSError as error:
        raise NativeClientError(f"native/{client.name} could not be started: {error}") from None
    watchdog.register_group(process.pid)
    assert process.stdin and process.stderr
    stderr_task = asyncio.create_task(_read_stderr(process.stderr, stderr_tail))
    try:
        yield process
    finally:
        # The client's state is discarded, so it needs no graceful shutdown.
        signal_group(process.pid, signal.SIGKILL)
        watchdog.unregister_group(process.pid)
        process.stdin.close()
        stderr_task.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _EXIT_TIMEOUT_SECONDS)


def _build_base_environment(context: LaunchContext) -> dict[str, str]:
    """PATH holds no program. The gateway is also the HTTP proxy, and refuses every request for another host."""
    home, proxy = str(context.home), context.gateway_url
    environment = {"HOME": home, "TMPDIR": home, "PATH": f"{home}/bin", "LANG": "C.UTF-8", "NO_COLOR": "1"}
    proxies = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1,localhost"}
    return environment | proxies | {name.lower(): value for name, value in proxies.items()}


async def _read_stderr(stream: asyncio.StreamReader, tail: OutputTail) -> None:
    while chunk := await stream.read(2**16):
        tail.feed_chunk(chunk)
