"""Listing, rerunning, deleting and purging finished runs."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import func, select, update

from hubbub.core.clock import get_utc_now
from hubbub.db.migrations import load_metadata
from hubbub.db.tables.conversations import ConversationRow
from hubbub.maintenance import deletion
from hubbub.maintenance.retention import purge_expired_data
from tests.support.service import PERSONA, run_test_service
from tests.support.stored_runs import create_finished_run


def build_rating_columns(*ratings):
    turns = [{"said": "Hi", "answer": "Hello", "ms": 1, "rating": rating, "by": "simulated"} for rating in ratings]
    return {"turns": turns, "rating_count": len(ratings), "lowest_rating": min(ratings)}


def test_conversations_are_filtered(idle_service):
    path = idle_service.save_project()
    create_finished_run(
        idle_service,
        path,
        {"search_text": "wo ist die strasse? 100%", "tools": "\nget_order\n", **build_rating_columns(5, 2)},
        {
            "search_text": "die socken",
            "tools": "\nget_orders\n",
            "outcome": "not-met",
            "client": "cursor",
            **build_rating_columns(4),
        },
        {"ending": "gave-up", "persona": "Zoë", "tools": "\ngetXorder\n\nGET_ORDER\n"},
        {"kind": "check"},
    )
    create_finished_run(idle_service, path, {"repeat": 9})
    expected = {
        "run=1": [0, 1, 2],
        "run=2": [9],
        "q=STRAßE die": [0],
        "q=%25": [0],
        "tool=get_order": [0],
        "rating=4&run=1": [0, 1],
        "rating=3": [0],
        "outcome=not-met": [1],
        "client=cursor": [1],
        "ending=gave-up&persona=Zoë": [2],
        "kind=check": [3],
    }
    for query, repeats in expected.items():
        conversations = idle_service.api.get(f"{path}/conversations?{query}").json()["items"]
        assert [conversation["repeat"] for conversation in conversations] == repeats, query
    ratings = idle_service.api.get(f"{path}/ratings?rating=2&by=simulated").json()["items"]
    assert [(rating["turn"], rating["rating"]) for rating in ratings] == [(2, 2)]
    assert idle_service.api.get(f"{path}/ratings?by=human").json()["items"] == []


def test_repeated_idempotency_key_starts_one_run(idle_service):
    path = idle_service.save_project()

    def launch_run(key):
        return idle_service.api.post(f"{path}/runs", headers={"idempotency-key": key}).json()["number"]

    with ThreadPoolExecutor(60) as executor:
        assert set(executor.map(launch_run, ["build 7"] * 60)) == {1}
    assert launch_run("build 8") == 2


def test_overrides_apply_to_one_run_and_later_edits_do_not_change_it(idle_service):
    api, path = idle_service.api, idle_service.save_project(personas=[PERSONA, PERSONA | {"name": "Other"}])
    api.post(f"{path}/personas", json=PERSONA | {"name": "Draft", "draft": True})
    assert api.post(f"{path}/runs", json={"personas": ["Other"], "clients": ["spec", "cursor"]}).json()["planned"] == 2
    assert api.post(f"{path}/runs", json={"repeats": 2}).json()["planned"] == 4
    assert "did you mean 'Other'" in api.post(f"{path}/runs", json={"personas": ["Otter"]}).text
    other_persona = api.get(f"{path}/personas").json()["items"][1]
    assert (
        api.put(f"{path}/personas/{other_persona['id']}", json=other_persona | {"about": "Changed."}).status_code == 200
    )
    assert api.get(f"{path}/runs/1/report").json()["suite"]["personas"][0]["about"] == PERSONA["about"]
    assert api.get(f"{path}/options").json()["clients"] == ["spec"]


def test_rerun_contains_only_failed_conversations(idle_service):
    api, path = idle_service.api, idle_service.save_project()
    errored = {"ending": "error", "outcome": "unknown"}
    run = create_finished_run(idle_service, path, {}, {"outcome": "not-met"}, {}, errored)
    assert api.post(f"{run}/rerun").json()["planned"] == 2
    assert [conversation["repeat"] for conversation in api.get(f"{path}/conversations?run=2").json()["items"]] == [1, 3]
    assert "has not finished" in api.post(f"{path}/runs/2/rerun").text
    assert "no conversation failed" in api.post(f"{create_finished_run(idle_service, path)}/rerun").text


def test_deleting_a_project_deletes_all_its_rows(idle_service, monkeypatch):
    monkeypatch.setattr(deletion, "DELETE_BATCH_SIZE", 2)
    path = idle_service.save_project()
    create_finished_run(idle_service, path, *[{}] * 5)
    idle_service.api.post(f"{path}/runs")
    idle_service.api.post(f"{path}/invitations", json={})
    assert idle_service.api.delete(path).status_code == 204
    with idle_service.database.open_read_session() as session:
        counts = {
            name: session.scalar(select(func.count()).select_from(table))
            for name, table in load_metadata().tables.items()
        }
    assert [name for name, count in counts.items() if count] == ["people"]


def test_a_run_that_a_worker_holds_is_cancelled_but_not_deleted(idle_service, monkeypatch):
    monkeypatch.setattr(deletion, "WORKER_RELEASE_TIMEOUT_SECONDS", 0)
    api, path = idle_service.api, idle_service.save_project()
    api.post(f"{path}/runs")
    with idle_service.database.open_write_session() as session:
        session.execute(update(ConversationRow).values(status="running"))
    assert (api.delete(f"{path}/runs/1").status_code, api.delete(path).status_code) == (409, 409)
    assert api.get(f"{path}/runs/1").json()["stop"] == "cancelled"


def test_old_runs_are_purged_only_if_retention_is_set():
    with run_test_service(worker=False) as service:
        path = service.save_project()
        for days in (31, 29):
            create_finished_run(service, path, at=get_utc_now() - timedelta(days=days))
        service.api.post(f"{path}/runs")
        for days, expected_numbers in ((None, [3, 2, 1]), (30, [3, 2])):
            service.database.settings.retention_days = days
            purge_expired_data(service.database)
            assert [run["number"] for run in service.api.get(f"{path}/runs").json()["items"]] == expected_numbers
