"""Presents a conversation's apps to a simulated user. Only the most recent app stays open for interaction."""

from contextlib import AsyncExitStack

from hubbub_workers.browser.accessibility_outline import AccessibilityOutline
from hubbub_workers.browser.app_session import AppSession
from hubbub_workers.browser.chromium import BrowserUnavailableError, ChromiumBrowser
from hubbub_workers.browser.tab import AppTab, open_tab
from hubbub_workers.mcp_client import AddressGuard

_APP_NOT_VISIBLE_TEXT = (
    "(An app has opened in the chat. You cannot see it in this test, so take it that it shows what it should.)"
)


class AppViewer:
    def __init__(self, chromium: ChromiumBrowser, guard: AddressGuard | None) -> None:
        self._chromium, self._guard = chromium, guard
        self._exit_stack = AsyncExitStack()
        self._tab: AppTab | None = None

    @property
    def app(self) -> AppSession | None:
        return self._tab.app if self._tab else None

    @property
    def outline(self) -> AccessibilityOutline | None:
        return self._tab.outline if self._tab else None

    async def show_app(self, app: AppSession) -> list[str]:
        """Opens `app` in place of the previous one. Returns lines for the simulated user's transcript."""
        lines = [f"(An earlier app showed:\n{self._tab.outline.text})"] if self._tab else []
        await self.close()
        try:
            tab = await self._exit_stack.enter_async_context(open_tab(self._chromium, self._guard))
        except BrowserUnavailableError:
            return [*lines, _APP_NOT_VISIBLE_TEXT]
        if (await tab.show_app(app, "light")).hindered and not app.blocked_tools:
            await self.close()
            return [*lines, _APP_NOT_VISIBLE_TEXT]
        self._tab = tab
        return [*lines, "(An app has opened in the chat.)"]

    async def operate_control(self, control_id: str, input_text: str | None) -> str:
        """Types `input_text` into the control, or clicks it if that is None. Returns a transcript line."""
        assert self._tab
        if (control_id := control_id.strip("[] ")) not in self._tab.outline.controls:
            return "(You reached for a control that the app does not have.)"
        name = self._tab.outline.controls[control_id][1]
        action = f"clicked {name}" if input_text is None else f"typed {input_text!r} in {name}"
        if not await self._tab.operate_control(control_id, input_text):
            return f"(In the app you {action}, to no effect.)"
        await self._tab.measure_after_action(action)
        return f"(In the app you {action}.)"

    async def close(self) -> None:
        self._tab = None
        await self._exit_stack.aclose()
