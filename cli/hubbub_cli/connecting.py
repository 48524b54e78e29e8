"""Runs the connection test with progress output."""

from threading import Timer

from hubbub_cli.rendering.terminal import create_console
from hubbub_sdk.connection_test import CONNECT_TIMEOUT_SECONDS, ConnectionTestResult, run_connection_test
from hubbub_sdk.target import Target

NOTICE_DELAY_SECONDS = 15.0


def connect_with_progress(target: Target) -> ConnectionTestResult:
    """The timeout allows for a slow download, so a server that will never answer is pointed out earlier."""
    console = create_console(stderr=True)
    notice = f"The server has not answered yet. The timeout is {target.suite.timeout or CONNECT_TIMEOUT_SECONDS:g} s."
    if target.suite.server.command:
        notice += " A command must serve MCP on its standard input; for one that listens on a port, use --url."
    timer = Timer(NOTICE_DELAY_SECONDS, lambda: console.print(notice, soft_wrap=True))
    timer.start()
    try:
        with console.status("Connecting"):
            return run_connection_test(target)
    finally:
        timer.cancel()
