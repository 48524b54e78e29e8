from playwright.sync_api import expect

from tests.support.dashboard import click_and_navigate
from tests.support.service import run_test_service


def test_forms_offer_enabled_native_clients_and_keep_the_projects_own(dashboard_opener):
    with run_test_service(worker=False, native_clients="opencode") as service:
        path = service.save_project(clients=["native/codex"])
        page = dashboard_opener(service, "/p/shop/launch")
        expect(page.locator("output")).to_contain_text("native/codex is not enabled")
        expect(page.get_by_label("(native)")).to_have_count(2)

        page.goto("/p/shop/settings/models")
        page.get_by_label("opencode (native)").check()
        click_and_navigate(page, "Save")
        assert set(service.api.get(f"{path}/options").json()["clients"]) == {"native/codex", "native/opencode"}
