"""Runs executed by a real worker, observed through the API."""

import json
import threading

import pytest

from tests.support.service import PERSONA


@pytest.fixture
def project_path(service, store_server, model):
    model.call, model.arguments = "get_order", {"order_id": "ORD-1042"}
    return service.save_project(server=store_server.start_http_server(), max_turns=2)


@pytest.fixture
def model_release(model):
    """An event that blocks the model's responses until it is set."""
    released = threading.Event()
    model.script = lambda _: released.wait(60) and None
    yield released
    released.set()


def iter_events(api, path, last_id=None):
    with api.stream("GET", path, headers={"last-event-id": last_id} if last_id else {}) as response:
        event = {}
        for line in response.iter_lines():
            if line:
                event.update([line.split(": ", 1)])
            elif "data" in event:
                yield event["event"], event["id"], json.loads(event["data"])
                event = {}


def test_run_stores_conversations_traces_and_findings(service, store_server, model, monkeypatch):
    # The check crashes the server, which never restarts.
    monkeypatch.setattr("hubbub_workers.conversation.availability.MAX_PAUSE_SECONDS", 1)
    api, path = (
        service.api,
        service.save_project(server=store_server.start_http_server("crash-on-list-orders"), max_turns=1),
    )
    assert service.complete_run()["verdict"] == "fail"
    [finding] = api.get(f"{path}/findings?kind=server-crash&tool=list_orders").json()["items"]
    conversations = api.get(f"{path}/conversations?finding={finding['id']}").json()["items"]
    assert finding["evidence"][0]["conversation"] in [conversation["id"] for conversation in conversations]
    assert "fault" in [
        event["type"] for event in api.get(f"{path}/conversations/{conversations[0]['id']}/trace").json()
    ]
    dismissal = f"{path}/findings/{finding['id']}/dismissal"
    assert api.put(dismissal, json={"reason": "Known."}).json()["dismissed"]["reason"] == "Known."
    assert api.delete(dismissal).json()["dismissed"] is None
    assert api.delete(f"{path}/runs/1").status_code == 204
    assert api.get(f"{path}/findings").json()["items"] == []


def test_event_stream_resumes_after_restart_without_gaps_or_duplicates(service, project_path):
    service.api.post(f"{project_path}/runs", json={"repeats": 6, "concurrency": 2})
    received_repeats = []
    for name, last_id, data in iter_events(service.api, f"{project_path}/runs/1/events"):
        if name == "conversation" and received_repeats.append(data["repeat"]) is None and last_id == "2":
            break
    service.stop()
    service.start()
    remaining_events = list(iter_events(service.api, f"{project_path}/runs/1/events", last_id))
    assert received_repeats + [data["repeat"] for name, _, data in remaining_events if name == "conversation"] == list(
        range(6)
    )
    assert [name for name, _, _ in remaining_events[-2:]] == ["progress", "finished"]


def test_idle_streams_hold_no_thread_or_database_connection(idle_service):
    path = idle_service.save_project()
    idle_service.api.post(f"{path}/runs")
    streams = [iter_events(idle_service.api, f"{path}/runs/1/events") for _ in range(45)]
    assert {next(stream)[0] for stream in streams} == {"progress"}
    assert idle_service.api.delete(f"{path}/runs/1").status_code == 204
    assert not any(name == "finished" for stream in streams for name, _, _ in stream)


def test_a_cancelled_run_resumes_and_an_active_one_can_be_deleted(service, project_path, model_release):
    api = service.api
    for number in (1, 2):
        api.post(f"{project_path}/runs", json={"repeats": 2})
        service.wait_for_values(f"{project_path}/runs/{number}/progress", open=2)
    assert api.post(f"{project_path}/runs/1/cancel").json()["stop"] == "cancelled"
    assert api.delete(f"{project_path}/runs/2").status_code == 204
    service.wait_for_values(f"{project_path}/runs/1", status="finished", verdict="inconclusive")
    model_release.set()
    assert api.post(f"{project_path}/runs/1/resume").status_code == 200
    service.wait_for_values(f"{project_path}/runs/1", status="finished", verdict="pass")


def test_a_resume_can_raise_the_budget(service, project_path):
    assert service.complete_run(budget={"tokens": 10})["stop"] == "budget"
    service.api.post(f"{project_path}/runs/1/resume", json={"budget": {"tokens": 10**7}})
    assert service.wait_for_values(f"{project_path}/runs/1", status="finished")["verdict"] == "pass"


def test_a_client_without_a_run_is_estimated_by_the_most_similar(service, store_server, model):
    path = service.save_project(
        server=store_server.start_http_server(), clients=["spec", "copilot-vscode"], max_turns=1
    )
    service.complete_run()
    tokens = {
        client: service.api.post(f"{path}/runs/estimate", json={"clients": [client]}).json()["tokens"]
        for client in ("spec", "claude-desktop", "copilot-vscode", "copilot-cli")
    }
    assert tokens["claude-desktop"] == tokens["spec"] < tokens["copilot-vscode"] == tokens["copilot-cli"]


def test_the_estimate_is_rough_at_first_and_within_30_percent_after_a_run(service, store_server, model):
    model.call, model.arguments = "get_order", {"order_id": "ORD-1042"}
    prompts = [{"say": "Show order ORD-1042", "calls": ["get_order"]}]
    personas = [PERSONA, PERSONA | {"name": "Other"}]
    path = service.save_project(
        server=store_server.start_http_server(),
        model="openai/gpt-4o-mini",
        max_turns=3,
        prompts=prompts,
        personas=personas,
    )

    def get_estimate(**overrides):
        return service.api.post(f"{path}/runs/estimate", json=overrides).json()

    assert (get_estimate()["basis"], get_estimate()["usd"]) == ("rough", None)
    service.wait_for_values(f"{path}/jobs/{service.api.post(f'{path}/server/tests').json()['id']}", status="ended")
    assert get_estimate()["usd"] > 0
    service.complete_run(personas=["Other"])
    overrides = {"repeats": 2, "clients": ["spec", "claude-desktop"], "max_turns": 2}
    expected = get_estimate(**overrides)
    actual = service.api.get(f"{path}/runs/{service.complete_run(**overrides)['id']}/progress").json()
    assert (expected["basis"], expected["conversations"]) == ("history", actual["ended"])
    assert (expected["tokens"], expected["usd"]) == pytest.approx((actual["tokens"], actual["usd"]), rel=0.3)
    assert "openai/unheard-of is unknown" in get_estimate(model="openai/unheard-of")["note"]
    assert (expected["over_budget"], get_estimate(budget={"tokens": 100})["over_budget"]) == (False, True)
