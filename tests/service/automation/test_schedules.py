from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from threading import Barrier

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, update

from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.planning.schedules import start_due_runs
from hubbub.projects.service import get_project, save_suite, set_options
from hubbub.schemas.suite.automation import compute_next_time
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from tests.support.service import PERSONA

DUE_AT = datetime(2020, 1, 1, 3, tzinfo=UTC)
DAY = timedelta(days=1)


def save_scheduled_project(database, slug="shop", **fields):
    suite = Suite(project=slug, server={"url": "https://shop.invalid/mcp"}, **{"schedule": "0 3 * * *"} | fields)
    with database.open_write_session() as session:
        save_suite(session, suite, trusted=False).next_run_at = DUE_AT


def load_state(database, slug="shop"):
    """Returns the kinds of the project's runs, its next time and its schedule's problem."""
    with database.open_read_session() as session:
        project = get_project(session, slug)
        kinds = session.scalars(select(RunRow.kind).where(RunRow.project_id == project.id)).all()
        return kinds, project.next_run_at, project.schedule_problem


def finish_runs(database):
    with database.open_write_session() as session:
        session.execute(update(RunRow).values(status="finished"))


def test_concurrent_replicas_start_one_run_for_each_due_time(any_database):
    save_scheduled_project(any_database, personas=[PERSONA], model="openai/scripted")
    barrier = Barrier(4)

    def poll_schedules(now):
        barrier.wait()
        start_due_runs(any_database, now)

    start_due_runs(any_database, DUE_AT - timedelta(seconds=1))
    assert load_state(any_database) == ([], DUE_AT, None)
    for day_count in range(3):
        with ThreadPoolExecutor(barrier.parties) as pool:
            list(pool.map(poll_schedules, [DUE_AT + day_count * DAY] * barrier.parties))
        assert load_state(any_database) == (["run"] * (day_count + 1), DUE_AT + (day_count + 1) * DAY, None)
        finish_runs(any_database)


def test_a_skipped_time_is_recorded_with_its_cause(idle_service):
    database = idle_service.database
    save_scheduled_project(database)
    save_scheduled_project(database, "modelless", personas=[PERSONA])
    start_due_runs(database, DUE_AT + timedelta(minutes=59))
    assert load_state(database) == (["check"], DUE_AT + DAY, None)
    kinds, next_run_at, problem = load_state(database, "modelless")
    assert (kinds, next_run_at, "model" in problem) == ([], DUE_AT + DAY, True)

    start_due_runs(database, DUE_AT + DAY)
    assert "scheduled run 1 had not finished" in idle_service.api.get("/projects/shop/schedule").json()["problem"]
    finish_runs(database)
    start_due_runs(database, DUE_AT + 9.5 * DAY)
    kinds, next_run_at, problem = load_state(database)
    assert (kinds, next_run_at, "was not running" in problem) == (["check"], DUE_AT + 10 * DAY, True)
    start_due_runs(database, DUE_AT + 20 * DAY)
    assert load_state(database) == (["check", "check"], DUE_AT + 21 * DAY, None)

    with database.open_write_session() as session:
        set_options(session, get_project(session, "shop"), SuiteOptions(schedule="0 3 * * *", repeats=2))
        assert session.scalar(select(ProjectRow.next_run_at).where(ProjectRow.slug == "shop")) == DUE_AT + 21 * DAY
        set_options(session, get_project(session, "shop"), SuiteOptions())
    assert load_state(database)[1] is None


@pytest.mark.parametrize(
    ("schedule", "expected_text"),
    [("nightly", "5 fields"), ("* * * * * *", "5 fields"), ("0 25 * * *", "hour"), ("0 0 30 2 *", "day-of-month")],
)
def test_an_invalid_schedule_is_rejected(schedule, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        SuiteOptions(schedule=schedule)


@given(st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1)), st.integers(-12, 12))
def test_the_next_time_is_in_utc_and_strictly_later(local_time, offset_hours):
    after = local_time.replace(tzinfo=timezone(timedelta(hours=offset_hours)))
    next_time = compute_next_time("30 3 * * *", after)
    assert (f"{next_time.astimezone(UTC):%T}", timedelta() < next_time - after <= DAY) == ("03:30:00", True)
