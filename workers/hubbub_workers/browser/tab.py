"""Renders and measures an app in the headless browser, using the same bridge as the dashboard."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from hubbub import Json
from hubbub.apps.assets import APP_ASSETS_URL_PREFIX, get_app_asset
from hubbub.apps.launch_config import build_launch_config
from hubbub.core.errors import NotFoundError
from hubbub_workers.browser.accessibility_outline import AccessibilityOutline
from hubbub_workers.browser.app_session import AppSession
from hubbub_workers.browser.chromium import ChromiumBrowser
from hubbub_workers.browser.measurements import RENDER_TIMEOUT_SECONDS, SANDBOX_ORIGIN, AppMeasurements
from hubbub_workers.browser.page_monitor import PageMonitor
from hubbub_workers.mcp_client import AddressGuard
from hubbub_workers.mcp_client.deadlines import RequestDeadline

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page, Route

log = logging.getLogger(__name__)
ColorScheme = Literal["light", "dark"]
HOST_ORIGIN = "https://host.hubbub.invalid"
PHONE_WIDTH_PX = 320
_LAYOUT_STABLE_TIMEOUT_SECONDS = 2
"""After this time, a rendered app whose layout keeps changing is measured anyway."""
_LAYOUT_POLL_SECONDS = 0.3
_MIN_LAYOUT_POLLS = 25
"""Extends the render timeout under load, which slows the polls as much as the app."""
_MEASURE_TIMEOUT_SECONDS = 60
_ACTION_TIMEOUT_MS = 5000
_MAX_VIEWPORT_HEIGHT_PX = 1600
_MOUNT_SCRIPT = """async ([module, launch, headless]) => {
  globalThis.bridge = (await import(module)).embedApp(document.body, launch, { relay, headless });
}"""


@asynccontextmanager
async def open_tab(chromium: ChromiumBrowser, guard: AddressGuard | None) -> AsyncIterator[AppTab]:
    """Opens a tab and closes it on exit. Raises BrowserUnavailableError."""
    async with chromium.open_page(guard) as page:
        tab = AppTab(page)
        try:
            yield tab
            await tab.close_app()
        finally:
            await tab.stop_monitor()


class AppTab:
    """Shows one app at a time. It is reusable, because opening a tab costs as much as rendering three apps."""

    app: AppSession

    def __init__(self, page: Page) -> None:
        self.outline = AccessibilityOutline()
        """From the most recent measurement."""
        self.is_broken = False
        self._page = page
        self._theme: ColorScheme = "light"
        self._monitor: PageMonitor | None = None

    async def show_app(self, app: AppSession, theme: ColorScheme) -> AppMeasurements:
        await self.close_app()
        await self.stop_monitor()
        self.app, self._theme = app, theme
        return await self._measure_app(self._mount_app())

    async def measure_at_phone_width(self) -> None:
        await self._measure_app(self._resize_viewport(PHONE_WIDTH_PX), narrowed=True)

    async def measure_after_action(self, action: str) -> None:
        await self._measure_app(asyncio.sleep(0), after=action)

    async def close_app(self) -> None:
        if self._monitor and not self.is_broken:
            with suppress(Exception):  # The app may have hung or crashed since the last measurement.
                await asyncio.wait_for(self._page.evaluate("bridge.close()"), _LAYOUT_STABLE_TIMEOUT_SECONDS)

    async def stop_monitor(self) -> None:
        if self._monitor:
            await self._monitor.close()

    async def operate_control(self, control_id: str, input_text: str | None) -> bool:
        """Types `input_text` into a control of the outline, or clicks it if that is None. Returns False on failure."""
        from playwright.async_api import Error

        reference, name = self.outline.controls[control_id]
        try:
            target = self._frame.locator(f"aria-ref={reference}")
            if input_text is None:
                await target.click(timeout=_ACTION_TIMEOUT_MS)
            elif name.startswith(("combobox", "listbox")) and await target.locator("option").count():
                await target.select_option(label=input_text.strip(), timeout=_ACTION_TIMEOUT_MS)
            else:
                await target.fill(input_text.removesuffix("\n"), timeout=_ACTION_TIMEOUT_MS)
                if input_text.endswith("\n"):
                    await target.press("Enter", timeout=_ACTION_TIMEOUT_MS)
        except Error, IndexError:
            return False
        return True

    @property
    def _frame(self) -> Frame:
        return self._page.main_frame.child_frames[0]

    async def _mount_app(self) -> None:
        page, app = self._page, self.app
        if self._monitor is None:
            await page.expose_binding("relay", self._relay_message)
            for origin in (HOST_ORIGIN, SANDBOX_ORIGIN):
                await page.route(f"{origin}/**", _serve_static_route)
        await page.emulate_media(color_scheme=self._theme)
        await self._resize_viewport(app.profile.app_frame.width)
        await page.goto(f"{HOST_ORIGIN}/")
        self._monitor = PageMonitor(app, page)
        await page.evaluate(
            _MOUNT_SCRIPT,
            [
                f"{APP_ASSETS_URL_PREFIX}/bridge.js",
                build_launch_config(app.trace.events, app.seq, app.profile),
                SANDBOX_ORIGIN,
            ],
        )

    async def _relay_message(self, source: dict[str, Any], entry: Any) -> Json | None:
        """Playwright exposes this binding to every frame, so calls from outside the main frame are ignored."""
        return (
            await self._monitor.relay_message(entry)
            if self._monitor and source["frame"] is self._page.main_frame
            else None
        )

    async def _resize_viewport(self, width: int) -> None:
        height = min(self.app.profile.app_frame.max_height, _MAX_VIEWPORT_HEIGHT_PX)
        await self._page.set_viewport_size({"width": width, "height": height})

    async def _measure_app(self, preparation: Awaitable[None], **extra_fields: Any) -> AppMeasurements:
        """Awaits `preparation` and a stable layout, then records AppMeasurements that include `extra_fields`."""
        from playwright.async_api import Error

        try:
            async with RequestDeadline(_MEASURE_TIMEOUT_SECONDS):
                await preparation
                assert self._monitor
                fields = await self._capture_measurements(self._monitor)
            screenshot = fields.pop("screenshot")
            fields = self.app.mask_payload(fields | extra_fields)
            self.outline, measured = AccessibilityOutline(fields.pop("snapshot")), AppMeasurements(**fields)
        except Error, TimeoutError, ValueError, LookupError, TypeError:
            # An app's scripts can alter the values that the measurement scripts return.
            log.debug("measuring app %s failed", self.app.view.uri, exc_info=True)
            self.is_broken, self.outline, screenshot = True, AccessibilityOutline(), None
            measured = AppMeasurements(hindered="its page hung, crashed or navigated away", **extra_fields)
        fields = {"theme": self._theme, "text": self.outline.text, "screenshot": screenshot}
        view = replace(
            self.app.view, view=self.app.seq, turn=0, resource=None, measured=measured.model_dump(), **fields
        )
        self.app.trace.add_event(view)
        return measured

    async def _capture_measurements(self, monitor: PageMonitor) -> Json:
        stable_snapshot = await self._wait_for_stable_layout(monitor)
        box = await self._page.locator("iframe").evaluate("frame => frame.getBoundingClientRect().toJSON()")
        clip: Any = {"x": box["x"], "y": box["y"], "width": box["width"], "height": max(box["height"], 1)}
        png = await self._page.screenshot(clip=clip)
        snapshot = await self._frame.evaluate(_load_script("layout"))
        texts = [text for text in snapshot["texts"] if text in stable_snapshot["texts"]]
        image_analysis = await self._page.evaluate(
            _load_script("picture"), {"png": base64.b64encode(png).decode(), "texts": texts}
        )
        return {
            **image_analysis,
            "snapshot": await self._frame.locator(":root").aria_snapshot(mode="ai"),
            "layout": snapshot["layout"],
            "inline": box["y"] == 0,
            "blocked": [violation.model_dump() for violation in monitor.csp_violations],
            "handshake": monitor.handshake_state,
            "sized": monitor.has_reported_size,
            "thrown": monitor.uncaught_errors,
            "logged": monitor.console_errors,
            "hindered": monitor.inconclusive_reason,
        }

    async def _wait_for_stable_layout(self, monitor: PageMonitor) -> Json:
        await monitor.frame_loaded.wait()
        started_at = last_loading_at = monotonic()
        previous_snapshot: Json = {}
        poll_count = 0
        while True:
            poll_count += 1
            is_within_timeout = monotonic() - started_at < RENDER_TIMEOUT_SECONDS or poll_count < _MIN_LAYOUT_POLLS
            snapshot: Json = await self._frame.evaluate(_load_script("layout"))
            if _is_still_loading(monitor, snapshot["layout"]) and is_within_timeout:
                last_loading_at, previous_snapshot = monotonic(), {}
            elif snapshot == previous_snapshot or monotonic() - last_loading_at > _LAYOUT_STABLE_TIMEOUT_SECONDS:
                return snapshot
            else:
                previous_snapshot = snapshot
            await asyncio.sleep(_LAYOUT_POLL_SECONDS if previous_snapshot else _LAYOUT_POLL_SECONDS / 3)


def _is_still_loading(monitor: PageMonitor, layout: Json) -> bool:
    is_unrendered = monitor.handshake_state != "done" or layout["blank"] or not layout["height"]
    return monitor.is_busy or (is_unrendered and not monitor.inconclusive_reason)


async def _serve_static_route(route: Route) -> None:
    url = urlsplit(route.request.url)
    if route.request.url == f"{HOST_ORIGIN}/":
        return await route.fulfill(content_type="text/html", body='<!doctype html><body style="margin: 0">')
    try:
        body, headers = get_app_asset(
            url.path.removeprefix(f"{APP_ASSETS_URL_PREFIX}/"), url.query, host_origin=HOST_ORIGIN
        )
    except NotFoundError:
        return await route.fulfill(status=404)
    return await route.fulfill(body=body, headers=headers)


@cache
def _load_script(name: str) -> str:
    return (Path(__file__).with_name("scripts") / f"{name}.js").read_text("utf-8")
