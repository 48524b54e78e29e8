"""The browser's Back button restores no secret."""

from playwright.sync_api import expect

SECRET = "a8Kq2Zx9Lm4Tb7Vw1Rc5"
SECRET_FIELDS = ("config", "url", "headers", "client_secret")


def get_secret_values(page):
    return [page.locator(f"[name={name}]").input_value() for name in SECRET_FIELDS]


def open_filled_form(dashboard_opener, service):
    page = dashboard_opener(service, "/new")
    page.get_by_text("OAuth", exact=True).click()
    for name in SECRET_FIELDS[1:]:
        page.locator(f"[name={name}]").fill(SECRET)
    page.get_by_label("In a client's config").check()
    page.locator("[name=config]").fill(SECRET)
    page.locator("[name=entry]").fill("shop")
    return page


def test_session_history_restores_only_fields_without_secrets(idle_service, dashboard_opener):
    page = open_filled_form(dashboard_opener, idle_service)
    page.goto("/account")
    page.go_back()
    expect(page.locator("[name=entry]")).to_have_value("shop")
    assert get_secret_values(page) == [""] * len(SECRET_FIELDS)


def test_a_page_is_cleared_before_it_enters_the_back_forward_cache(idle_service, dashboard_opener):
    """Playwright disables that cache, so the test dispatches the event that precedes it."""
    page = open_filled_form(dashboard_opener, idle_service)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pagehide', {persisted: true}))")
    assert get_secret_values(page) == [""] * len(SECRET_FIELDS)
