"""Terminates the process groups of servers when Hubbub exits, even by SIGKILL.

This file also runs as a separate process. It reads group ids from a pipe, which closes when Hubbub exits. A negative
id unregisters a group.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_GRACE_SECONDS = 1


def signal_group(group: int, signal_number: signal.Signals) -> None:
    # macOS raises PermissionError instead of ProcessLookupError when only zombies remain.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal_number)


class ProcessWatchdog:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def register_group(self, group: int) -> None:
        with self._lock:
            self._groups.add(group)
            if self._process and self._process.poll() is None:
                self._send_group_id(group)
                return
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                start_new_session=True,
            )
            for registered_group in self._groups:
                self._send_group_id(registered_group)

    def unregister_group(self, group: int) -> None:
        with self._lock:
            self._groups.discard(group)
            self._send_group_id(-group)

    def _send_group_id(self, group: int) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"%d\n" % group)


def _run_watchdog() -> None:
    groups: set[int] = set()
    for group in map(int, sys.stdin):
        if group > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    if groups:
        for group in groups:
            signal_group(group, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        for group in groups:
            signal_group(group, signal.SIGKILL)


watchdog = ProcessWatchdog()

if __name__ == "__main__":
    _run_watchdog()
