from playwright.sync_api import expect

from tests.servers.payroll import TOKENS, Payroll, serve_payroll


def test_an_identity_is_added_and_used_by_a_persona_the_playground_and_a_guest(model, service, dashboard_opener):
    with serve_payroll(Payroll()) as payroll:
        headers = {"Authorization": f"Bearer {TOKENS['clerk']}"}
        path = service.save_project(server={"url": payroll.url, "headers": headers})
        service.complete_run(kind="check")
        page = dashboard_opener(service, "/p/shop/settings/identities")
        page.get_by_label("Name", exact=True).fill("ana")
        page.get_by_label("Headers").fill(f"Authorization: Bearer {TOKENS['ana']}")
        page.get_by_role("button", name="Add the identity").click()
        expect(page.get_by_role("group", name="ana").get_by_label("Headers")).to_have_value(
            "Authorization: Bearer ***\n"
        )

        page.goto(f"/p/shop/personas/{service.api.get(f'{path}/personas').json()['items'][0]['id']}")
        page.get_by_label("Identity").select_option("ana")
        page.get_by_role("button", name="Save", exact=True).click()
        page.wait_for_url("**/personas")
        page.goto("/p/shop/settings/identities")
        page.get_by_role("button", name="Delete").click()
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        expect(page.get_by_role("dialog")).to_contain_text("still used by the persona Hurried buyer")

        page.goto("/p/shop/playground")
        page.get_by_label("slipId").fill("8")
        page.get_by_label("Identity").select_option("ana")
        page.get_by_role("button", name="Call").click()
        expect(page.get_by_text("Connected as ana")).to_be_visible()
        assert payroll.calls[-1] == ("ana", "getSlip")

        model.call, model.arguments = "getSlip", {"slipId": 7}
        link = service.api.post(f"{path}/links", json={"kind": "preview", "identity": "ana"}).json()
        for url in ("/p/shop/playground/chat", link["url"]):
            payroll.calls.clear()
            page.goto(url)
            if url != link["url"]:
                page.get_by_label("Identity").select_option("ana")
            page.locator(".composer textarea").fill("Show my payslip")
            page.locator(".composer textarea").press("Enter")
            expect(page.get_by_text("has shipped").first).to_be_visible()
            assert payroll.calls == [("ana", "getSlip")]
