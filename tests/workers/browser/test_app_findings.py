"""Checks apps in a real browser: some have one defect each, and the others are false-positive candidates."""

import asyncio
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from hubbub.schemas.events import AppViewEvent
from hubbub.schemas.trace import filter_events
from tests.support.apps import build_app, check_apps, create_app_server
from tests.support.programs import find_program

RENDER_SCRIPT = "document.body.append(Object.assign(document.createElement('p'), { textContent: data.orders }))"
VALID_HTML = """
<div style="overflow-x: auto"><p style="width: 2000px; text-align: right">A wide table</p></div>
<div style="max-height: 100px; overflow-y: auto"><p style="height: 3000px">A long list</p>Its end</div>
<nav style="position: fixed; left: 100%; width: 300px">A closed drawer</nav>
<p style="color: var(--color-text-secondary); background: var(--color-background-secondary)">In the host's colours</p>
<p style="color: white; background: linear-gradient(navy, black)">On a gradient</p>
<p style="color: white; background: white; text-shadow: 0 0 1px black, 1px 1px black">Outlined</p>
<button disabled style="color: #ccc; background: #eee">Disabled</button>
<span style="position: absolute; width: 1px; height: 1px; overflow: hidden; color: Canvas">For screen readers</span>
"""
HARMLESS_SCRIPT = """console.warn("old API"); console.error("no favicon"); try { new Function("") } catch {}
localStorage.setItem("seen", crypto.randomUUID());"""


@contextmanager
def run_cdn_server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_response(200)
            self.send_header("content-type", "text/javascript")
            self.end_headers()
            self.wfile.write(b"globalThis.library = 'From the CDN'")

        def log_message(self, *args):
            pass

    requested_paths = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield SimpleNamespace(
            host=(host := f"127.0.0.1:{server.server_port}"), url=f"http://{host}", requested_paths=requested_paths
        )
        server.shutdown()


def build_app_with_library(host, **fields):
    return build_app(f'<script src="{host.url}/library.js"></script>', "document.body.append(library)", **fields)


def build_apps(allowed, refused):
    return {
        "wrong_uri": build_app(uri="ui://apps/other.html"),
        "wrong_type": build_app(mimeType="text/html"),
        "no_handshake": build_app("", "missing()"),
        "zero_height": build_app(script="height = () => 0"),
        "throws_on_result": build_app("", "onResult = (data) => data.items.length"),
        "undeclared": build_app(f'<p>Boots</p><img src="{allowed.url}/undeclared.png">'),
        "needs_eval": build_app(script="onResult = () => eval('1')"),
        "three_warnings": build_app(
            '<p style="width: 600px; text-align: right">Far</p><p style="color: #222">Total</p>',
            "onResult = () => null.total",
        ),
        "clipped": build_app('<style>html { overflow: hidden }</style><p style="padding-top: 900px">The end</p>'),
        "valid_layout": build_app(VALID_HTML, HARMLESS_SCRIPT),
        "slow": build_app("", f"onResult = (data) => setTimeout(() => {RENDER_SCRIPT}, 1000)"),
        "wide_for_phones": build_app('<p style="width: 420px; text-align: right">Total</p>'),
        "nothing_to_show": build_app("", data={"orders": []}),
        "declared": build_app_with_library(allowed, csp={"resourceDomains": [allowed.url]}),
        "blocked_origin": build_app_with_library(refused, csp={"resourceDomains": [refused.url]}),
        "writes_at_once": build_app(script="onResult = () => ask('tools/call', { name: 'pay' })"),
    }


@pytest.fixture(scope="module")
def check_outcome(tmp_path_factory):
    from hubbub_workers.browser import tab
    from hubbub_workers.mcp_client import AddressGuard

    chromium = find_program("chromium", "chromium-browser", "google-chrome")
    with run_cdn_server() as allowed, run_cdn_server() as refused, pytest.MonkeyPatch.context() as patch:
        patch.setattr(tab, "RENDER_TIMEOUT_SECONDS", 2)
        server = create_app_server(tmp_path_factory.mktemp("apps"), **build_apps(allowed, refused))
        guard = AddressGuard(allowed.host)
        outcome = asyncio.run(check_apps(server, ["copilot-vscode", "claude-code"], guard=guard, chromium=chromium))
    outcome.allowed, outcome.refused = allowed, refused
    return outcome


def get_app_detections(check_outcome, tool):
    return [
        detection
        for detection in check_outcome.detections
        if detection.tool == tool and (detection.kind.startswith("app-") or detection.key == "app-unjudged")
    ]


def get_measured_views(check_outcome, tool):
    return [
        view
        for view in filter_events(AppViewEvent, check_outcome.traces[0].events)
        if view.tool == tool and view.measured
    ]


@pytest.mark.parametrize(
    ("tool", "step", "expected_text"),
    [
        ("wrong_uri", "uri", "ui://apps/other.html"),
        ("wrong_type", "mime-type", "text/html,"),
        ("no_handshake", "handshake", "missing is not defined"),
        ("zero_height", "zero-height", "a height of 0"),
        ("throws_on_result", "console-error", "reading 'length'"),
    ],
)
def test_an_app_that_does_not_render_is_reported_once_by_its_first_missing_step(
    check_outcome, tool, step, expected_text
):
    [detection] = get_app_detections(check_outcome, tool)
    assert (detection.kind, detection.severity, detection.key) == ("app-not-rendered", "error", step)
    assert expected_text in detection.detail
    assert detection.clients == ["copilot-vscode"]


def test_an_undeclared_origin_is_blocked_and_named(check_outcome):
    [detection] = get_app_detections(check_outcome, "undeclared")
    assert (detection.kind, detection.key) == ("app-csp-blocked", check_outcome.allowed.url)
    assert "resourceDomains" in detection.fix
    assert "/undeclared.png" not in check_outcome.allowed.requested_paths


def test_eval_is_a_fault_where_the_app_needs_it(check_outcome):
    assert [(detection.kind, detection.key) for detection in get_app_detections(check_outcome, "needs_eval")] == [
        ("app-csp-blocked", "eval")
    ]


def test_width_contrast_and_errors_are_warnings_with_their_measurements(check_outcome):
    by_kind = {detection.kind: detection for detection in get_app_detections(check_outcome, "three_warnings")}
    assert {kind: detection.severity for kind, detection in by_kind.items()} == dict.fromkeys(
        ("app-overflow", "app-low-contrast", "app-error"), "warning"
    )
    assert "494 px wide and the app 608 px" in by_kind["app-overflow"].detail
    assert "in the dark theme. “Total” is #222222 on #1e1e1e" in by_kind["app-low-contrast"].detail
    events = check_outcome.traces[0].events
    [failing], [passing] = by_kind["app-low-contrast"].events, by_kind["app-low-contrast"].passing_events
    assert (events[failing].theme, events[passing].theme) == ("dark", "light")


def test_content_below_a_frame_that_cannot_scroll_is_overflow(check_outcome):
    assert [
        (detection.kind, detection.severity, detection.key)
        for detection in get_app_detections(check_outcome, "clipped")
    ] == [("app-overflow", "warning", "tall")]


@pytest.mark.parametrize(
    ("tool", "text"), [("valid_layout", "A wide table"), ("slow", "Rain jacket,Boots"), ("declared", "From the CDN")]
)
def test_a_valid_app_is_measured_in_both_themes_without_findings(check_outcome, tool, text):
    assert get_app_detections(check_outcome, tool) == []
    views = [view for view in get_measured_views(check_outcome, tool) if not view.measured["narrowed"]]
    assert [view.theme for view in views] == ["light", "dark"]
    assert all(text in view.text and view.screenshot.startswith("data:image/webp") for view in views)


def test_overflow_only_at_phone_width_is_a_note(check_outcome):
    assert [
        (detection.kind, detection.severity) for detection in get_app_detections(check_outcome, "wide_for_phones")
    ] == [("app-overflow", "note")]


@pytest.mark.parametrize(
    ("tool", "expected_reason"),
    [
        ("nothing_to_show", "no call returned data"),
        ("blocked_origin", "could not reach"),
        ("writes_at_once", "calls pay"),
    ],
)
def test_an_app_that_the_check_restricted_is_untested(check_outcome, tool, expected_reason):
    [detection] = get_app_detections(check_outcome, tool)
    assert (detection.kind, detection.severity) == ("untested", "note")
    assert expected_reason in detection.detail


def test_address_guard_and_write_permissions_apply_to_apps(check_outcome):
    assert check_outcome.refused.requested_paths == []
    assert "pay" not in {call.tool for call in check_outcome.calls}


async def test_without_a_browser_the_resource_is_still_checked(tmp_path):
    server = create_app_server(tmp_path, sound=build_app(), wrong_type=build_app(mimeType="text/plain"))
    outcome = await check_apps(server, ["spec"], chromium=tmp_path / "no-chromium")
    assert outcome.problems == {("app-not-rendered", "wrong_type")}
    [note] = [detection for detection in outcome.get_detections("untested") if detection.key == "no-browser"]
    assert note.title == "Apps not rendered: `sound`"
    assert "HUBBUB_CHROMIUM" in note.detail
