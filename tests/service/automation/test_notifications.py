import re
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from playwright.sync_api import expect
from sqlalchemy import select, update

import hubbub_sdk
from hubbub.core.errors import InvalidInputError
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.maintenance.notification_retries import start_due_retries
from hubbub.projects.service import save_suite
from hubbub.runs.service import create_run
from hubbub.schemas.automation import SERVICE_RETRY_DELAYS, Delivery, NotificationStatus
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.loader import load_suite
from hubbub.suite_files.notification_urls import validate_notification_url
from hubbub_workers.jobs.conclude import notifications
from hubbub_workers.notification_sender import SendRequest
from tests.support.browser import find_page_problems
from tests.support.dashboard import click_and_navigate
from tests.support.receivers import SECRET
from tests.support.runs import wait_until

FAR_FUTURE = datetime(2999, 1, 1, tzinfo=UTC)


def test_a_failed_check_notifies_retries_and_shows_deliveries(start_receiver, store_server, service, dashboard_opener):
    flaky_receiver, broken_receiver = start_receiver(503), start_receiver(404)
    service.database.settings.set_listening_url(service.url)
    service.save_project(server=store_server.start_http_server("total-as-string"))
    page = dashboard_opener(service, "/p/shop/settings/automation")
    page.get_by_label("Cron expression").fill("0 25 * * *")
    page.get_by_role("button", name="Save the schedule").click()
    expect(page.get_by_text("bad hour")).to_be_visible()
    page.get_by_label("Cron expression").fill("0 3 * * *")
    click_and_navigate(page, "Save the schedule")
    expect(page.get_by_text("at 03:00 UTC")).to_be_visible()
    for receiver in (flaky_receiver, broken_receiver):
        page.get_by_label("Apprise URL").fill(receiver.url)
        click_and_navigate(page, "Add the URL")
    expect(page.get_by_text("json://***")).to_have_count(2)
    assert SECRET not in page.content()
    assert find_page_problems(page) == []

    run = service.complete_run(kind="check")
    page.goto("/p/shop/runs/1")
    expect(page.locator("main")).to_contain_text("in 1 attempt: the receiver answered HTTP 503. The next attempt is at")
    assert find_page_problems(page) == []
    start_due_retries(service.database, FAR_FUTURE)
    wait_until(lambda: not service.api.get("/projects/shop/runs/1").json()["notifications"]["retry_at"])
    status = service.api.get("/projects/shop/runs/1").json()["notifications"]
    results = sorted((item["attempts"], item["error"]) for item in status["deliveries"])
    assert (run["verdict"], results) == ("fail", [(1, "the receiver answered HTTP 404"), (2, None)])
    message = flaky_receiver.bodies[-1]
    assert message["title"] == "Hubbub: check 1 of shop failed"
    expected_pattern = rf"Failed on .*\n(New \w+: [\w-]+( in \w+)? \(\w+\)\n)+{service.url}/p/shop/runs/1"
    assert re.fullmatch(expected_pattern, message["message"]), message
    with service.database.open_read_session() as session:
        assert SECRET not in str([session.execute(select(row.__table__)).all() for row in (ProjectRow, RunRow)])

    service.save_project(server=store_server.start_http_server(), notify=[flaky_receiver.url])
    run = service.complete_run(kind="check")
    assert (run["verdict"], run["notifications"]["deliveries"], len(flaky_receiver.bodies)) == ("pass", [], 2)


def test_a_command_retries_at_once_and_omits_what_its_baseline_has(start_receiver, store_server, tmp_path, monkeypatch):
    monkeypatch.setattr(notifications, "CLI_RETRY_DELAYS_SECONDS", (0, 0))
    receiver, baseline_path = start_receiver(503), tmp_path / "baseline.json"
    suite_path, command = tmp_path / "hubbub.yaml", store_server.build_command("total-as-string", "error-without-flag")

    def check_in_new_home(name, **options):
        """All findings are new in an empty home, as in a CI job."""
        monkeypatch.setenv("HUBBUB_HOME", str(tmp_path / name))
        return hubbub_sdk.check_server(suite_path, **options)

    suite = {"project": "shop", "server": {"command": command}, "clients": ["spec"], "notify": [receiver.url]}
    suite_path.write_text(yaml.safe_dump(suite))
    report = check_in_new_home("main")
    [delivery] = report.run.notifications.deliveries
    assert (delivery.attempts, delivery.error, report.run.notifications.retry_at) == (2, None, None)
    assert all(f"New {severity}" in receiver.bodies[-1]["message"] for severity in ("error", "warning"))
    baseline_path.write_text(report.model_dump_json())

    report = check_in_new_home("branch", baseline=baseline_path)
    assert (report.verdict, report.run.notifications.deliveries, len(receiver.bodies)) == ("pass", [], 2)


def test_a_retry_waits_for_the_previous_job_and_retries_are_limited(any_database):
    delivery = Delivery(target="json://***0000", attempts=1, error="the connection failed", is_retryable=True)
    suite = Suite(project="shop", server={"url": "https://shop.invalid/mcp"})
    with any_database.open_write_session() as session:
        run = create_run(session, save_suite(session, suite, trusted=False), suite, "check")
        run.status = "finished"
        run.notifications = NotificationStatus(job_id="conclude", deliveries=[delivery], retry_at=FAR_FUTURE)
    job_counts = []
    for day in range(-1, len(SERVICE_RETRY_DELAYS) + 1):
        for hour in (0, 12):
            start_due_retries(any_database, FAR_FUTURE + timedelta(days=day, hours=hour))
        with any_database.open_write_session() as session:
            job_counts.append(session.execute(update(JobRow).values(status="ended")).rowcount)
    assert job_counts == [0, 1, 2, 3, 4, 5, 6, 6]


@pytest.mark.integration
@pytest.mark.anyio
async def test_the_guard_applies_to_redirects(start_receiver):
    private_receiver = start_receiver()
    allowed_receiver = start_receiver(307, location=f"http://{private_receiver.address}/")
    request = SendRequest(
        url=allowed_receiver.url,
        title="Title",
        body="Body",
        is_failure=True,
        guard_options=(allowed_receiver.address, False),
        retry_delays_seconds=(0,),
    )
    result = await notifications._run_sender(request)
    assert (result.attempts, "loopback or private" in result.error) == (1, True)
    assert (len(allowed_receiver.bodies), private_receiver.bodies) == (1, [])


def test_masked_urls_keep_their_values_and_unknown_masks_are_rejected(idle_service):
    from hubbub.projects.secrets import load_options
    from hubbub.projects.service import get_project

    urls = [f"json://hooks.invalid/{SECRET}-{index}" for index in range(2)]
    path = f"{idle_service.save_project(notify=urls)}/options"
    masked_urls = idle_service.api.get(path).json()["notify"]
    assert SECRET not in str(masked_urls) + idle_service.api.get("/projects/shop/suite.yaml").text
    idle_service.api.put(path, json={"notify": masked_urls[1:]}).raise_for_status()
    with idle_service.database.open_read_session() as session:
        assert load_options(session, get_project(session, "shop")).notify == urls[1:]
    for url in (masked_urls[0], f"syslog://{SECRET}", SECRET):
        response = idle_service.api.put(path, json={"notify": [url]})
        assert (response.status_code, SECRET in response.text) == (422, False), response.text


@pytest.mark.parametrize(
    ("url", "expected_text"),
    [
        ("syslog://", "does not send to syslog"),
        ("discord://1234567890/abcdefghijklmnop?template=card.json", "reads a file"),
        ("discord://1234567890/abcdefghijklmnop?TEMPL%41TE=card.json", "reads a file"),
        ("https://discord.com/api/webhooks/1234567890/abcdefghijklmnop?template=card.json", "reads a file"),
        ("mailto://user:password@mail.invalid?pgppub=key.asc", "reads a file"),
        ("unknown://host.invalid", "does not recognize"),
    ],
)
def test_a_service_rejects_local_plugins_and_files(url, expected_text):
    with pytest.raises(InvalidInputError, match=expected_text):
        validate_notification_url(url, is_trusted=False)


def test_a_suite_file_reports_an_invalid_url_without_quoting_it(tmp_path):
    path = tmp_path / "hubbub.yaml"
    path.write_text('project: shop\nserver: {url: "https://shop.invalid"}\nnotify: ["${HOOK}"]\n')
    with pytest.raises(InvalidInputError, match=r"hubbub.yaml:3.*does not recognize") as raised:
        load_suite(path, env={"HOOK": f"unknown://{SECRET}"})
    assert SECRET not in str(raised.value)
