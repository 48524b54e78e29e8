import argparse
import os
import sys
import threading
import webbrowser
from contextlib import ExitStack, suppress
from functools import cache

from hubbub.core.settings import Settings
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import LOCAL_MODEL
from hubbub_cli.demo.suites import load_stdio_suite
from hubbub_cli.outputs import EXIT_STATUS
from hubbub_cli.rendering.conversation import print_conversation
from hubbub_cli.rendering.progress import follow_run, handle_sigterm_as_interrupt
from hubbub_cli.rendering.run import print_report
from hubbub_cli.rendering.terminal import create_console, escape_text, is_interactive, print_service_urls
from hubbub_sdk.backends.local import open_local_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a litellm model name (default: HUBBUB_MODEL, or else local)")
    parser.add_argument(
        "--port", type=int, default=8000, metavar="N", help="the dashboard's port (default: 8000, or any free port)"
    )


def main(args: argparse.Namespace) -> int:
    """Return 0 unless the run stops early. The demo server is faulty by design, so a failed run is expected."""
    console = create_console()
    suite = load_stdio_suite(args.model or Settings().model or LOCAL_MODEL)
    if suite.model == LOCAL_MODEL:
        # The local model serves one call at a time, and is fastest when each call extends the previous prompt.
        suite.concurrency = 1
    users, clients = f"{len(suite.personas)} simulated users (model: {suite.model})", " and ".join(suite.clients)
    console.print(escape_text(f"Testing a faulty task board with {users} in {clients}."))
    has_terminal = is_interactive() and console.is_terminal
    with ExitStack() as exit_stack:
        run = exit_stack.enter_context(open_local_backend()).launch_run(suite, RunKind.RUN)

        @cache
        def open_dashboard_once() -> None:
            if has_terminal:
                _open_dashboard(exit_stack, args.port, f"/p/{suite.project}/runs/{run.get_progress().run.number}")

        follow_run(run, create_console(stderr=True), open_dashboard_once)
        report = run.get_report(brief=True)
        for conversation_id, events in run.iter_simulated_traces():
            print_conversation(console, conversation_id, events)
        print_report(console, report)
        if report.run.stop:
            return EXIT_STATUS["inconclusive"]
        if has_terminal:
            open_dashboard_once()
            console.print("\nPress Ctrl-C to stop the dashboard.")
            _wait_for_interrupt()
        else:
            console.print("\nTo open the dashboard, run `hubbub serve` and follow the link that it prints.")
    return 0


def _open_dashboard(exit_stack: ExitStack, port: int, next_path: str) -> None:
    from hubbub_sdk.serving import serve_in_background

    service = exit_stack.enter_context(serve_in_background(port, next_path))
    # Without a desktop, `webbrowser` would start a text browser in this terminal.
    has_desktop = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if has_desktop and service.sign_in_url:
        threading.Thread(target=webbrowser.open, args=[service.sign_in_url], daemon=True).start()
    print_service_urls(service.base_url, service.sign_in_url)


def _wait_for_interrupt() -> None:
    with suppress(KeyboardInterrupt), handle_sigterm_as_interrupt():
        threading.Event().wait()
