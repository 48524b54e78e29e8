"""Helpers that build MCP Apps, serve them from tests/servers/apps.py, and check that server with a browser."""

import json
import sys

from hubbub.schemas.suite.server import Server
from tests.support.checks import CheckRecorder
from tests.support.servers import SERVERS_DIRECTORY

APP_PAGE_TEMPLATE = """<!doctype html><meta charset="utf-8">\
<body style="font: 15px sans-serif">%(body)s<script type="module">
const root = document.documentElement, pendingRequests = new Map();
const send = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
const ask = (method, params) => new Promise((resolve, reject) => {
  const id = pendingRequests.size;
  pendingRequests.set(id, ({ result, error }) => error ? reject(new Error(error.message)) : resolve(result));
  send({ id, method, params });
});
let onResult = () => {}, height = () => root.offsetHeight;
addEventListener("message", ({ data }) => {
  if (!data.method) pendingRequests.get(data.id)(data);
  else if ("id" in data) send({ id: data.id, result: {} });
  else if (data.method === "ui/notifications/tool-result") onResult(data.params.structuredContent);
});
%(script)s
const { hostContext } = await ask("ui/initialize", { appInfo: { name: "test", version: "1" }, appCapabilities: {} });
root.style.colorScheme = hostContext.theme;
Object.entries(hostContext.styles?.variables ?? {}).forEach((pair) => root.style.setProperty(...pair));
send({ method: "ui/notifications/initialized" });
new ResizeObserver(() => send({ method: "ui/notifications/size-changed", params: { height: height() } })).observe(root);
</script>"""


def build_app(body="<p>Rain jacket</p>", script="", **fields):
    """Returns an app that completes the handshake, applies the host's theme and reports its height.

    `script` runs before the handshake. It may call `ask(method, params)`, and assign `onResult` and `height`.
    """
    return {"html": APP_PAGE_TEMPLATE % {"body": body, "script": script}, **fields}


def create_app_server(directory, **apps):
    """Returns a Server with one tool for each entry of `apps`, and the write tool `pay`."""
    (path := directory / "apps.json").write_text(json.dumps(apps))
    return Server(name="apps", command=[sys.executable, "-S", str(SERVERS_DIRECTORY / "apps.py"), str(path)])


async def check_apps(server, clients, *, guard=None, chromium=None):
    """Runs a complete check of `server` with Chromium, and returns its CheckRecorder."""
    from hubbub.core.settings import Settings
    from hubbub.schemas.suite.suite import Suite
    from hubbub_workers.browser.chromium import ChromiumBrowser
    from hubbub_workers.mcp_client import NetworkContext
    from hubbub_workers.probes.check import check_server

    recorder = CheckRecorder(Suite(project="test", server=server, clients=clients))
    browser = ChromiumBrowser(Settings(chromium=chromium))
    try:
        async with NetworkContext(guard=guard) as network:
            await check_server(
                recorder.suite, recorder.profiles, network=network, record=recorder.record_trace, chromium=browser
            )
    finally:
        await browser.close()
    return recorder
