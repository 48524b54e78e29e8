"""Signing in, invitations, roles and tokens."""

from playwright.sync_api import expect

from hubbub.web.http.cookies import SESSION_COOKIE
from tests.support.dashboard import click_and_navigate
from tests.support.trace_builder import RunRecorder, TraceBuilder


def fill_account_form(page, email, name="Name", password="New password"):
    page.get_by_label(name).fill("Ada")
    page.get_by_label("Email").fill(email)
    page.get_by_label(password).fill("a long password")


def test_an_admin_sets_a_password_and_signs_in_with_it_by_keyboard(idle_service, dashboard_opener):
    idle_service.save_project()
    page = dashboard_opener(idle_service, "/account")
    fill_account_form(page, "ada@example.com")
    click_and_navigate(page, "Save")
    page.get_by_label("Account: Ada").click()
    click_and_navigate(page, "Sign out")

    page.goto("/p/shop/personas")
    page.get_by_label("Email").fill("ada@example.com")
    page.get_by_label("Password").fill("a wrong password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The email address or the password is wrong")
    page.get_by_label("Password").fill("a long password")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Personas")).to_be_visible()

    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="Write one")).to_be_focused()


def test_invited_viewer_is_read_only_until_promoted_to_editor(idle_service, dashboard_opener, new_page):
    project_path = idle_service.save_project()
    idle_service.save_project("other")
    admin_page = dashboard_opener(idle_service, "/p/shop/settings/members")
    admin_page.get_by_role("button", name="Invite someone").click()
    admin_page.get_by_role("button", name="Create a link").click()
    link = admin_page.locator("#secret").inner_text()

    page = new_page(base_url=idle_service.url)
    page.goto(link)
    fill_account_form(page, "ada@example.com", "Your name", "Password")
    click_and_navigate(page, "Create an account and join")
    expect(page.get_by_role("heading", name="shop", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="New run")).to_have_count(0)
    csrf = page.locator("[name=csrf]").first.input_value()
    assert page.request.post("/p/shop/checks", form={"csrf": csrf}).status == 403
    assert page.request.get("/p/other").status == 404
    assert page.request.get(link).status == 410

    click_and_navigate(admin_page, "Done")
    click_and_navigate(admin_page, "Make editor")
    assert page.request.post("/p/shop/checks").status == 403
    assert idle_service.api.get(f"{project_path}/runs").json()["items"] == []
    page.reload()
    click_and_navigate(page, "Check the server")
    expect(page.get_by_role("heading", name="Check 1")).to_be_visible()


def test_viewer_pages_have_no_forbidden_actions_or_links(idle_service, new_page):
    recorder = RunRecorder(idle_service.database)
    run = recorder.start_run()
    [conversation] = recorder.save_traces(
        run,
        [
            TraceBuilder()
            .add_user_message()
            .add_tool_call("get_order")
            .add_detection()
            .add_rating(1)
            .add_ending("not-met")
        ],
    )
    finding = recorder.conclude_run(run)[0].id
    recorder.start_run()
    viewer = idle_service.create_member("viewer")
    page = new_page(base_url=idle_service.url)
    page.context.add_cookies([{"name": SESSION_COOKIE, "value": viewer.cookie, "url": idle_service.url}])
    links = set()
    list_paths = (
        "",
        "/findings",
        "/runs",
        "/conversations",
        "/personas",
        "/playground",
        "/settings",
        "/settings/models",
    )
    for path in (*list_paths, "/runs/1", "/runs/2", f"/findings/{finding}", f"/conversations/{conversation}"):
        assert page.goto(f"/p/shop{path}").ok, path
        assert page.locator("main form[method=post] button, main [data-open]").all_inner_texts() == [], path
        links |= set(page.eval_on_selector_all("a[href^='/']", "links => links.map(link => link.href)"))
    assert {link: status for link in links if (status := page.request.get(link).status) != 200} == {}


def test_a_token_is_shown_once_and_works_until_it_is_revoked(idle_service, dashboard_opener):
    idle_service.save_project()
    page = dashboard_opener(idle_service, "/p/shop/settings/tokens")
    page.get_by_role("button", name="New token").click()
    page.get_by_label("Name").fill("CI")
    page.get_by_role("button", name="Create the token").click()
    token = page.locator("#secret").inner_text()
    assert idle_service.create_client(token).get("/projects").status_code == 200
    click_and_navigate(page, "Done")
    assert token not in page.content()
    page.get_by_role("button", name="Revoke").click()
    click_and_navigate(page, "Revoke")
    expect(page.get_by_text("Token revoked")).to_be_visible()
    assert idle_service.create_client(token).get("/projects").status_code == 401


def test_selected_theme_overrides_system_theme_and_persists(idle_service, dashboard_opener):
    page = dashboard_opener(idle_service, color_scheme="light")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.get_by_label("Account: Admin").click()
    page.get_by_role("button", name="Dark theme").click()
    dark = page.evaluate(background)
    page.reload()
    assert page.evaluate(background) == dark != light
