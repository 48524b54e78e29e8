"""A process that sends one notification with Apprise. It reads a `SendRequest`, and writes a `SendResult`.

Apprise's plugins open their own connections. A separate process can apply the address guard to all of them, including
redirects, by replacing `socket.getaddrinfo`, and can be killed on a timeout.
"""

import logging
import os
import re
import socket
import sys
import time
from contextlib import redirect_stdout
from logging.handlers import BufferingHandler
from typing import Any

from pydantic import BaseModel

from hubbub.core.errors import HubbubError
from hubbub.suite_files.notification_urls import parse_notification_url


class SendRequest(BaseModel):
    url: str
    title: str
    body: str
    is_failure: bool
    guard_options: tuple[str, bool] | None
    """The arguments of `AddressGuard`. None if `url` is trusted."""
    retry_delays_seconds: tuple[float, ...]


class SendResult(BaseModel):
    attempts: int
    error: str | None
    is_retryable: bool = False


def send_notification(request: SendRequest) -> SendResult:
    from apprise import Apprise, NotifyFormat, NotifyType

    refusals = _install_address_guard(*request.guard_options) if request.guard_options else []
    try:
        arguments = parse_notification_url(request.url, is_trusted=request.guard_options is None)
    except HubbubError as error:
        return SendResult(attempts=0, error=str(error))
    if (plugin := Apprise.instantiate(arguments)) is None:
        return SendResult(attempts=0, error="Apprise cannot use this URL")
    logging.getLogger("apprise").addHandler(log_buffer := BufferingHandler(capacity=1000))
    notify_type = NotifyType.FAILURE if request.is_failure else NotifyType.WARNING
    for attempt, delay_seconds in enumerate((0, *request.retry_delays_seconds), 1):
        time.sleep(delay_seconds)
        log_buffer.flush()
        if Apprise(plugin).notify(request.body, request.title, notify_type, NotifyFormat.TEXT):
            return SendResult(attempts=attempt, error=None)
        if refusals:
            return SendResult(attempts=attempt, error=refusals[0])
        if not (result := _classify_failure(attempt, log_buffer.buffer)).is_retryable:
            break
    return result


def _classify_failure(attempts: int, records: list[logging.LogRecord]) -> SendResult:
    """Apprise's messages may quote a part of the URL, so only the status code or the kind of failure is kept."""
    log_text = "\n".join(record.getMessage() for record in records)
    if status := re.search(r"error=([1-5]\d\d)\b", log_text):
        is_retryable = status[1].startswith("5") or status[1] in ("408", "429")
        return SendResult(attempts=attempts, error=f"the receiver answered HTTP {status[1]}", is_retryable=is_retryable)
    error = "the connection failed" if "connection" in log_text.lower() else "the receiver did not accept it"
    return SendResult(attempts=attempts, error=error, is_retryable=True)


def _install_address_guard(allow_hosts: str, allow_loopback: bool) -> list[str]:
    """Guard every later connection of this process. Returns the list to which refusals are appended."""
    from hubbub_workers.mcp_client.address_guard import AddressGuard, AddressRefusedError

    # A proxy would resolve the host itself, and requests would send the operator's .netrc credentials.
    os.environ.update(no_proxy="*", NETRC=os.devnull)
    guard, resolve_host, refusals = AddressGuard(allow_hosts, allow_loopback), socket.getaddrinfo, list[str]()

    def resolve_allowed_host(host: str, port: int | None, *args: Any, **kwargs: Any) -> Any:
        address_infos = resolve_host(host, port, *args, **kwargs)
        # Without a port the lookup is not for a connection. smtplib looks up this machine's name that way.
        if port is not None:
            try:
                guard.check_addresses(host, port, [str(address[0]) for *_, address in address_infos])
            except AddressRefusedError as error:
                refusals.append(str(error).replace(host.lower(), "HOST"))
                raise PermissionError("the address guard refused the connection") from None
        return address_infos

    socket.getaddrinfo = resolve_allowed_host  # type: ignore[assignment]
    return refusals


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        send_result = send_notification(SendRequest.model_validate_json(sys.stdin.buffer.read()))
    print(send_result.model_dump_json())
