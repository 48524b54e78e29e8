"""A finding's trial of new wording, and the comparison of the runs before and after the fix."""

from playwright.sync_api import expect

from tests.support.browser import find_page_problems
from tests.support.confusable_server import CLEAR_DESCRIPTIONS, create_tool_picker_script
from tests.support.dashboard import click_and_navigate, wait_until_static


def test_a_finding_is_fixed_and_the_runs_are_compared(confusable_server, model, service, dashboard_opener):
    model.script = create_tool_picker_script(CLEAR_DESCRIPTIONS)
    project_path = service.save_project(**confusable_server())
    service.complete_run()
    [finding] = service.api.get(f"{project_path}/findings?kind=wrong-tool").json()["items"]
    page = dashboard_opener(service, f"/p/shop/findings/{finding['id']}")
    page.get_by_role("button", name="Try new wording").click()
    page.get_by_label("Repeats of each goal").fill("2")
    click_and_navigate(page, "Start the trial")
    wait_until_static(page)
    expect(page.get_by_role("heading", name="The new wording helped")).to_be_visible()
    expect(page.locator("#text-1")).to_have_text(CLEAR_DESCRIPTIONS["get_record"])
    assert find_page_problems(page) == []
    click_and_navigate(page, finding["title"])
    expect(page.get_by_role("link", name="Get the text to paste")).to_be_visible()

    service.save_project(**confusable_server("--clear"))
    service.complete_run()
    page.goto("/p/shop/runs/2")
    click_and_navigate(page, "Compare")
    expect(page.get_by_role("heading", name="Run 2 is better than run 1")).to_be_visible()
    expect(page.get_by_text("The description of get_record changed")).to_be_visible()
    expect(page.get_by_role("link", name=finding["title"])).to_be_visible()
    assert find_page_problems(page) == []
    page.get_by_label("Before").select_option("2")
    click_and_navigate(page, "Compare")
    expect(page.get_by_text("name two different runs")).to_be_visible()
    assert page.violations == []
