"""Renders each app as each client would, in the light and the dark theme."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from hubbub import Json
from hubbub.apps.resources import get_app_uri
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.browser.app_loader import AppLoader
from hubbub_workers.browser.app_session import AppHostAccess, AppSession
from hubbub_workers.browser.chromium import BrowserUnavailableError, ChromiumBrowser
from hubbub_workers.browser.tab import open_tab
from hubbub_workers.detectors.apps.renders import has_renderable_data
from hubbub_workers.inspection.tool_metadata import is_visible_to
from hubbub_workers.mcp_client import McpConnection, NetworkContext
from hubbub_workers.probes.session import ProbeSession
from hubbub_workers.probes.targets import ProbeTarget

MAX_CHECKED_APPS = 20
_INSTALL_BROWSER_FIX = "Install Hubbub with its `apps` extra, and put Chromium on PATH or name it in HUBBUB_CHROMIUM."
_TOO_MANY_APPS_FIX = "Check the others in a second run, by naming them under `server.tools`."


@dataclass
class AppChecker:
    session: ProbeSession
    tools: Sequence[Json]
    targets: Sequence[ProbeTarget]
    """The tools that probes may call. An app may call only these during the check."""
    profiles: Mapping[str, ClientProfile]
    network: NetworkContext
    chromium: ChromiumBrowser
    _checked_tools: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._loader = AppLoader(self.session.trace)

    async def check_apps(self, *, include_remaining: bool) -> None:
        """Check the apps of tools that have a successful call, or of all tools if `include_remaining` is set.

        Raises ProbeAbortedError.
        """
        calls_by_tool = {target.name: target.successful_calls for target in self.targets}
        queues: dict[str, deque[AppSession]] = defaultdict(deque)
        for tool in self.tools:
            name = tool["name"]
            if (
                name not in self._checked_tools
                and (include_remaining or calls_by_tool.get(name))
                and self._has_app(tool)
            ):
                self._checked_tools.add(name)
                for app in await self._open_app_sessions(
                    tool, min(calls_by_tool.get(name, ()), key=_rank_sample_call, default=None)
                ):
                    queues[app.profile.name].append(app)
        tools = dict.fromkeys(app.view.tool for queue in queues.values() for app in queue)
        try:
            async with asyncio.TaskGroup() as group:
                for index, queue in enumerate(queues.values()):
                    group.create_task(self._render_apps(queue, measure_phone_width=index == 0))
        except* BrowserUnavailableError as errors:
            for name in tools:
                self._record_skipped_app(name, "no-browser", str(errors.exceptions[0]), _INSTALL_BROWSER_FIX)

    def _has_app(self, tool: Json) -> bool:
        return is_visible_to(tool, "model") and any(get_app_uri(tool, profile) for profile in self.profiles.values())

    async def _open_app_sessions(self, tool: Json, call: ToolCallEvent | None) -> list[AppSession]:
        connection, trace = await self.session.ensure_connection(), self.session.trace
        tools = {each["name"]: each for each in self.tools}
        host_access = AppHostAccess(connection, tools, partial(self._call_tool, connection), self.network.mask_secrets)
        views = [await self._loader.load_app(tool, call, profile, connection) for profile in self.profiles.values()]
        apps = [
            AppSession(view, self.profiles[view.client], trace, host_access)
            for view in views
            if view and view.is_open_event
        ]
        if apps and len(self._checked_tools) > MAX_CHECKED_APPS:
            self._record_skipped_app(
                tool["name"], "too-many-apps", f"One check renders at most {MAX_CHECKED_APPS} apps", _TOO_MANY_APPS_FIX
            )
            return []
        return apps

    async def _render_apps(self, apps: deque[AppSession], *, measure_phone_width: bool) -> None:
        while apps:
            async with open_tab(self.chromium, self.network.guard) as tab:
                while apps and not tab.is_broken:
                    if (await tab.show_app(app := apps.popleft(), "light")).is_rendered:
                        if measure_phone_width:
                            await tab.measure_at_phone_width()
                        await tab.show_app(app, "dark")

    async def _call_tool(self, connection: McpConnection, tool: str, arguments: Json) -> ToolCallEvent | None:
        if not any(target.name == tool and target.is_permitted(self.session.server) for target in self.targets):
            return None
        return await connection.call_tool(tool, arguments, origin="app", timeout=self.session.probe_timeout)

    def _record_skipped_app(self, tool: str, reason: str, explanation: str, fix: str) -> None:
        data = {"reason": reason, "fix": fix}
        self.session.trace.add_event(NoteEvent(topic=NoteTopic.APP_SKIPPED, text=explanation, tool=tool, data=data))


def _rank_sample_call(call: ToolCallEvent) -> tuple[bool, bool]:
    """Sort key that prefers the suite's fixed calls, and then calls that returned data."""
    return call.origin != "fixed", not has_renderable_data(call)
