"""A worker's shared headless browser, started on first use."""

import asyncio
import logging
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from hubbub.core.errors import HubbubError
from hubbub.core.settings import Settings
from hubbub_workers.browser.socks_proxy import run_socks_proxy
from hubbub_workers.mcp_client import AddressGuard

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserType, Page

log = logging.getLogger(__name__)
MAX_OPEN_TABS = 12
"""Each tab uses a process. At the limit, a conversation waits for a tab to close."""
_EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_INHERITED_VARIABLES = ("PATH", "HOME", "TMPDIR", "LANG", "LD_LIBRARY_PATH", "FONTCONFIG_PATH", "XDG_RUNTIME_DIR")
_LAUNCH_FLAGS = (
    # With DNS and UDP disabled, all traffic must go through the SOCKS proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=512",
)


class BrowserUnavailableError(HubbubError):
    """Chromium cannot be used. The message names the cause."""


class ChromiumBrowser:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._browser: Browser | None = None
        self._failure: str | None = None
        self._exit_stack = AsyncExitStack()
        self._start_lock = asyncio.Lock()
        self._tab_semaphore = asyncio.Semaphore(MAX_OPEN_TABS)

    @asynccontextmanager
    async def open_page(self, guard: AddressGuard | None) -> AsyncIterator[Page]:
        """Opens a page in its own context, with each connection checked by `guard`. Raises BrowserUnavailableError.

        `guard` is None for a trusted server. Link-local and metadata addresses are blocked even then.
        """
        async with self._tab_semaphore, run_socks_proxy(guard or AddressGuard(allow_loopback=True)) as address:
            page = await _create_page(await self._ensure_started(), address)
            try:
                yield page
            finally:
                with suppress(Exception):  # The browser may have crashed.
                    await page.close()

    async def close(self) -> None:
        self._browser = self._failure = None
        await self._exit_stack.aclose()

    async def _ensure_started(self) -> Browser:
        async with self._start_lock:
            if self._failure:
                raise BrowserUnavailableError(self._failure)
            if not (self._browser and self._browser.is_connected()):
                await self.close()
                try:
                    self._browser = await self._start_browser()
                except BrowserUnavailableError as error:
                    self._failure = str(error)
                    raise
            return self._browser

    async def _start_browser(self) -> Browser:
        try:
            from playwright.async_api import Error, async_playwright
        except ImportError:
            raise BrowserUnavailableError("Playwright is not installed") from None
        path = self._find_executable()
        playwright = await self._exit_stack.enter_async_context(async_playwright())
        try:
            return await _launch_chromium(playwright.chromium, path, sandbox=os.geteuid() != 0)
        except Error as error:
            raise BrowserUnavailableError(f"{path} did not start: {error.message.splitlines()[0]}") from None

    def _find_executable(self) -> str:
        configured_path = self._settings.chromium
        if path := next(
            filter(
                None, map(shutil.which, [str(configured_path.expanduser())] if configured_path else _EXECUTABLE_NAMES)
            ),
            None,
        ):
            return path
        raise BrowserUnavailableError(
            f"HUBBUB_CHROMIUM names {configured_path}, which is not an executable"
            if configured_path
            else "Chromium is not on PATH"
        )


async def _create_page(browser: Browser, proxy: str) -> Page:
    from playwright.async_api import Error

    try:
        page = await browser.new_page(
            proxy={"server": proxy, "bypass": "<-loopback>"}, accept_downloads=False, reduced_motion="reduce"
        )
    except Error as error:
        raise BrowserUnavailableError(f"Chromium failed to open a page: {error.message.splitlines()[0]}") from None
    page.on("popup", lambda popup: popup.close())
    return page


async def _launch_chromium(chromium: BrowserType, path: str, *, sandbox: bool) -> Browser:
    from playwright.async_api import Error

    env: Any = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    try:
        # Hubbub handles SIGINT itself, and then closes the browser.
        return await chromium.launch(
            executable_path=path, args=_LAUNCH_FLAGS, env=env, chromium_sandbox=sandbox, handle_sigint=False
        )
    except Error as error:
        if not (sandbox and "sandbox" in error.message.lower()):
            raise
    log.warning("Chromium's process sandbox is unavailable, as in most containers; launching without it")
    return await _launch_chromium(chromium, path, sandbox=False)
