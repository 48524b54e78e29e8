"""Every page is accessible, fits a phone, and escapes markup from servers, models and people."""

import sys

from playwright.sync_api import expect

from tests.support.browser import find_accessibility_violations, find_page_problems
from tests.support.dashboard import NO_DATE_ANSWER, answer_as_shopper, click_and_navigate, wait_until_static
from tests.support.scripted_model import build_schema_instance, build_tool_call, get_response_schema, get_tool_names
from tests.support.servers import SERVERS_DIRECTORY

MARKUP = "\"'></pre></textarea></title></option></style><img id=planted src=x onerror=alert(1)>`<b id=planted>`{{7*7}}"
MARKUP_AS_TEXT = "<img id=planted"
GOAL = {"want": MARKUP, "knows": MARKUP, "success": MARKUP}
PERSONA = {"name": MARKUP, "about": MARKUP, "behaviours": [MARKUP], "language": MARKUP, "goals": [GOAL]}


def answer_with_markup(body):
    if schema := get_response_schema(body):
        answer = answer_as_shopper(body) or build_schema_instance(schema)
        return answer | {field: MARKUP for field in ("reason", "message") if field in answer}
    if body["messages"][-1]["role"] == "tool":
        return f"**{answer_as_shopper(body)}** {MARKUP} [a link](https://elsewhere.invalid) ![a picture](https://elsewhere.invalid)"
    tools = [name for name in get_tool_names(body) if "look_up" in name or "planted" in name or "img" in name]
    return [build_tool_call(name, {"query": MARKUP} if "look_up" in name else {}) for name in tools]


def test_pages_with_results_are_accessible_fit_a_phone_and_show_markup_as_text(
    server_declarer, model, service, dashboard_opener, tmp_path
):
    server_declarer([sys.executable, "-S", str(SERVERS_DIRECTORY / "markup.py")])
    model.script = answer_with_markup
    project_path = service.save_project(
        server={"declared": "store"}, personas=[PERSONA], clients=["spec", "copilot-vscode"]
    )
    service.complete_run()
    findings = service.api.get(f"{project_path}/findings").json()["items"]
    hidden_result_id = next(finding["id"] for finding in findings if finding["kind"] == "result-hidden")
    other_finding_id = next(finding["id"] for finding in findings if finding["id"] != hidden_result_id)
    service.api.post(f"{project_path}/invitations", json={"note": MARKUP})
    service.api.post("/tokens", json={"name": MARKUP})
    conversation = service.api.get(f"{project_path}/conversations?outcome=not-met").json()["items"][0]["id"]
    persona = service.api.get(f"{project_path}/personas").json()["items"][0]["id"]
    (report := tmp_path / "report.html").write_bytes(service.api.get(f"{project_path}/runs/1/report.html").content)

    page, problems = dashboard_opener(service, f"/p/shop/findings/{other_finding_id}"), {}
    page.get_by_role("button", name="Dismiss").click()
    page.get_by_label("Why").fill(MARKUP)
    problems["a dialog"] = find_accessibility_violations(page)
    click_and_navigate(page, "Dismiss")
    page.goto("/p/shop/playground?tool=look_up&client=copilot-vscode")
    page.get_by_label("query").fill(MARKUP)
    click_and_navigate(page, "Call")
    wait_until_static(page)

    paths_with_markup = [
        page.url,
        report.as_uri(),
        *(f"/p/shop/findings/{finding_id}" for finding_id in (hidden_result_id, other_finding_id)),
        *(
            f"/p/shop/{path}"
            for path in ("start", "personas", f"personas/{persona}", "launch", "runs/1", "runs/1/sides")
        ),
        *(f"/p/shop/conversations{path}" for path in ("", f"/{conversation}/events/2")),
        *(f"/p/shop/settings/{path}" for path in ("members", "tokens")),
    ]
    for path in [*paths_with_markup, *(f"/p/shop{path}" for path in ("", "/findings", "/runs", "/settings"))]:
        assert page.goto(path).ok, path
        problems[path] = find_page_problems(page)
        if path in paths_with_markup:
            expect(page.locator("main")).to_contain_text(MARKUP_AS_TEXT)
        assert not page.locator("[href*=elsewhere], [src*=elsewhere]").count(), path
    page.goto(f"/p/shop/conversations/{conversation}")
    expect(page.locator(".answered strong")).to_have_text(NO_DATE_ANSWER)
    assert {path: page_problems for path, page_problems in problems.items() if page_problems} == {}
    assert page.violations == []


def test_empty_waiting_and_error_pages_are_accessible_and_fit_a_phone(idle_service, dashboard_opener, new_page):
    service, problems = idle_service, {}
    page = dashboard_opener(service)
    expect(page.get_by_role("heading", name="Add your MCP server")).to_be_visible()
    problems["new"] = find_page_problems(page)
    service.save_project("empty", personas=[])
    project_path = service.save_project()
    service.api.post(f"{project_path}/runs")
    queued_id = service.api.get(f"{project_path}/conversations").json()["items"][0]["id"]
    invitation = service.api.post(f"{project_path}/invitations", json={}).json()["url"]
    empty_paths = ("", "/findings", "/conversations", "/personas", "/playground", "/settings/models", "/no-such-page")
    live_paths = ("", "/runs/1", f"/conversations/{queued_id}")
    for path in (
        "/",
        "/account",
        *(f"/p/empty{path}" for path in empty_paths),
        *(f"/p/shop{path}" for path in live_paths),
    ):
        page.goto(path)
        problems[path] = find_page_problems(page)
    anonymous_page = new_page()
    for url in (service.url, invitation):
        anonymous_page.goto(url)
        problems[url] = find_page_problems(anonymous_page)
    assert {path: page_problems for path, page_problems in problems.items() if page_problems} == {}
    assert page.violations == []
