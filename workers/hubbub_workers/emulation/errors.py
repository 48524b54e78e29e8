"""Exceptions of client emulation."""

from hubbub.core.errors import HubbubError
from hubbub.schemas.events import ClientChange


class FatalCatalogueError(HubbubError):
    """The real client fails every request to its model while this server is connected."""

    def __init__(self, client: str, change: ClientChange) -> None:
        super().__init__(f"{client} fails the whole chat: {change.detail}")
        self.change = change


class SetupCallError(HubbubError):
    """The result of one of the suite's `setup` calls did not match its `expect`."""


class ToolListRejectedError(HubbubError):
    """A native client received the tested server's tool list, and then dropped the server. The server is to blame."""
