"""The apps of one conversation."""

from collections.abc import Callable
from functools import partial

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.browser.app_loader import AppLoader
from hubbub_workers.browser.app_session import AppHostAccess, AppSession
from hubbub_workers.emulation.client import EmulatedClient


class ChatAppManager:
    def __init__(self, client: EmulatedClient, trace: Trace, mask: Callable[[str], str]) -> None:
        self._client, self._trace, self._mask = client, trace, mask
        self._loader = AppLoader(trace)
        self._apps: list[AppSession] = []

    async def open_app(self, tool: str, call: ToolCallEvent | None) -> AppSession | None:
        """Opens the app of `tool`. Returns None if the client shows none, or if loading failed."""
        client = self._client
        view = await self._loader.load_app(client.definitions.get(tool, {}), call, client.profile, client.connection)
        if not (view and view.is_open_event):
            return None
        host_access = AppHostAccess(
            client.connection, client.definitions, partial(client.call_tool_directly, origin="app"), self._mask
        )
        self._apps.append(AppSession(view, client.profile, self._trace, host_access))
        return self._apps[-1]

    def prepend_app_context(self, text: str) -> str:
        """Prefixes the user message `text` with the apps' model context updates since the previous message."""
        contexts = [(app.view.tool, context) for app in self._apps if (context := app.pop_context())]
        return "".join(f"[The app of {tool} reports: {context}]\n\n" for tool, context in contexts) + text
