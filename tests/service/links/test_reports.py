from playwright.sync_api import expect

from tests.support.browser import find_page_problems
from tests.support.dashboard import click_and_navigate


def test_a_report_link_shows_one_run_or_finding_with_payloads_only_if_asked(
    store_server, model, service, dashboard_opener, new_page
):
    server = store_server.start_http_server("stack-trace")
    api, anonymous_client = service.save_project(server=server, max_turns=1), service.create_client(base="")
    service.complete_run()

    def create_report_link(**options):
        return service.api.post(f"{api}/links", json={"kind": "report", **options})

    plain, raw = (
        anonymous_client.get(create_report_link(run="1", raw=raw).json()["url"]).text for raw in (False, True)
    )
    assert ("Wool socks" in plain, "Wool socks" in raw) == (False, True)
    assert server.url not in plain + raw
    assert "Traceback" not in plain
    assert [
        create_report_link().status_code,
        create_report_link(run="2").status_code,
        create_report_link(finding="nope").status_code,
    ] == [422, 404, 404]

    [finding] = service.api.get(f"{api}/findings?kind=internal-leak").json()["items"]
    owner = dashboard_opener(service, f"/p/shop/findings/{finding['id']}")
    click_and_navigate(owner, "Share")
    assert find_page_problems(owner) == []
    owner.get_by_role("button", name="Create the link").click()
    url, reader = owner.locator("#secret").text_content(), new_page()
    reader.goto(url)
    expect(reader.get_by_role("heading", level=1)).to_have_text(f"Internal leak: {finding['tool']}")
    click_and_navigate(owner, "Done")
    expect(owner.locator(".stats")).to_contain_text("1 time")
    assert anonymous_client.post(f"{url}/chats", json={"key": "1", "text": "Hello"}).status_code == 404
    assert service.api.delete(f"{api}/runs/1").status_code == 204
    assert "has been deleted" in anonymous_client.get(url).text
