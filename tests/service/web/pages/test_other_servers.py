from playwright.sync_api import expect


def test_other_servers_are_added_and_removed(idle_service, dashboard_opener):
    path = idle_service.save_project()
    page = dashboard_opener(idle_service, "/p/shop/settings/other-servers")
    for name in ("archive", "calendar"):
        page.get_by_label("Clients put it in tool names").fill(name)
        page.locator("[name=url]").fill(f"https://{name}.invalid/mcp")
        page.locator("[name=headers]").fill(f"X-Key: the-key-of-{name}")
        page.get_by_role("button", name="Add the server").click()
        expect(page.get_by_role("heading", name=name)).to_be_visible()

    page.get_by_role("button", name="Remove").first.click()
    page.get_by_role("dialog", name="Remove archive?").get_by_role("button", name="Remove").click()

    expect(page.get_by_role("heading", name="archive")).to_have_count(0)
    assert "the-key-of" not in page.content()
    [server] = idle_service.api.get(f"{path}/options").json()["other_servers"]
    assert (server["name"], server["headers"]) == ("calendar", {"X-Key": "***"})
