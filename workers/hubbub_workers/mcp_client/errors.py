"""Exceptions of the MCP client."""

import errno

from hubbub import Json
from hubbub.core.errors import HubbubError
from hubbub.schemas.events import FaultCause, FaultEvent

_RESOURCE_EXHAUSTION_ERRNOS = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ENOBUFS}


class ServerFaultError(HubbubError):
    """The server or the connection to it failed. `fault` is already in the trace."""

    status = 502
    code = "server-fault"
    exit_status = 1

    def __init__(self, fault: FaultEvent) -> None:
        super().__init__(f"{fault.detail}\n{fault.stderr}".strip())
        self.fault = fault


class RpcError(Exception):
    """A JSON-RPC error. `status` is the HTTP status that carried it, if that was not a success."""

    def __init__(self, error: Json, status: int | None = None) -> None:
        self.error = error
        self.code: int = error["code"]
        self.message: str = error["message"]
        self.status = status
        super().__init__(f"{self.message} (error {self.code})")


class TransportError(Exception):
    """A transport-level fault that is not yet masked or recorded. Callers receive it as a ServerFaultError."""

    def __init__(self, cause: FaultCause, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail
        self.status = status
        self.retry_after: float | None = None
        self.request_sent = True


class SessionExpiredError(TransportError):
    """The server rejected a request unprocessed, because it no longer has the request's session."""

    def __init__(self) -> None:
        detail = "The server answered HTTP 404 to a session that it had just created. Keep each session until it ends."
        super().__init__("http-error", detail, 404)


def raise_if_resource_exhausted(error: OSError) -> None:
    """Raises HubbubError if `error` means that this machine lacks file descriptors, processes or memory.

    Such an error must not be attributed to the server.
    """
    if error.errno in _RESOURCE_EXHAUSTION_ERRNOS:
        raise HubbubError(
            f"this machine cannot open another connection ({error.strerror}); lower the concurrency or raise ulimit"
        ) from error
