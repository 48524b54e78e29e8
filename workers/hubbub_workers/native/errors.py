"""Exceptions of native clients."""

from hubbub.core.errors import HubbubError


class NativeClientError(HubbubError):
    """A native client is missing, has crashed, does not respond or cannot be locked down. It is never a finding."""


class ServerLoadError(NativeClientError):
    """The client could not load the server that is named `server_name` in its configuration."""

    def __init__(self, client: str, server_name: str, reason: str) -> None:
        super().__init__(f"{client} could not load the server {server_name}: {reason}")
        self.server_name, self.reason = server_name, reason
