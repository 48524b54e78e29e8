"""The button that adds goals for what past runs did not reach."""

from playwright.sync_api import expect

from tests.support.dashboard import click_and_navigate


def test_drafts_are_added_only_while_a_gap_remains(store_server, model, service, dashboard_opener):
    server = {"url": store_server.start_http_server().url, "tools": ["get_order", "track_parcel"]}
    service.save_project(server=server, model=model.name, max_turns=1)
    page = dashboard_opener(service, "/p/shop/personas")
    expect(page.get_by_role("button", name="Cover gaps")).to_have_count(0)

    def run_and_cover_gaps(tool):
        model.call, model.arguments = tool, {"order_id": "ORD-1042"}
        service.complete_run()
        page.reload()
        page.get_by_role("button", name="Cover gaps").click()
        page.get_by_role("dialog").get_by_label("Who uses this server?").fill("Shoppers")
        click_and_navigate(page, "Generate drafts")

    run_and_cover_gaps("get_order")
    drafts = page.get_by_role("listitem").filter(has_text="Draft")
    expect(drafts).to_have_count(2)
    assert 'at least one: ["track_parcel"]' in model.requests[-1]["messages"][-1]["content"]

    run_and_cover_gaps("track_parcel")
    expect(page.get_by_text("no persona was added")).to_be_visible()
    expect(drafts).to_have_count(2)
