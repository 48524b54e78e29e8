"""Behaviour that all routes share: errors, limits, headers, logs and pagination."""

import json
import logging

import pytest

from hubbub.core.errors import InvalidInputError
from hubbub.core.logs import JsonLogFormatter
from hubbub.core.settings import Settings
from hubbub.db.database import Database
from hubbub.web.app import create_app
from tests.support.service import ADMIN_TOKEN, PERSONA, run_test_service

JSON_HEADERS = {"content-type": "application/json"}


def get_status_and_code(response):
    assert set(response.json()["error"]) == {"code", "message", "fields"}
    return response.status_code, response.json()["error"]["code"]


def test_errors_share_one_schema(idle_service):
    api = idle_service.api
    assert get_status_and_code(api.get("/nowhere")) == (404, "not-found")
    assert get_status_and_code(api.put("/projects")) == (405, "wrong-method")
    assert get_status_and_code(api.post("/projects", content=b" " * 5_000_000, headers=JSON_HEADERS)) == (
        413,
        "too-large",
    )
    assert get_status_and_code(api.post("/projects", content=iter([b" " * 1_000_000] * 5), headers=JSON_HEADERS)) == (
        413,
        "too-large",
    )
    assert get_status_and_code(api.get("/projects?cursor=nonsense")) == (422, "invalid")
    response = api.post("/projects", json={"slug": "Not a slug", "colour": "hunter2"})
    assert [field_error["field"] for field_error in response.json()["error"]["fields"]] == ["slug", "colour"]
    assert "hunter2" not in response.text


def test_invalid_body_is_rejected_with_its_cause(idle_service):
    causes = {
        b"{": "not JSON",
        b'{"slug": NaN}': "not JSON",
        b'{"slug": "\\ud800"}': "not JSON",
        '{"slug": "shop"}'.encode("utf-16"): "UTF-8",
        b"[" * 70 + b"]" * 70: "nested more than 64",
        b"[" * 100_000: "nested more than 64",
    }
    for body, cause in causes.items():
        response = idle_service.api.post("/projects", content=body, headers=JSON_HEADERS)
        assert (response.status_code, cause in response.text) == (422, True), response.text
    assert "Content-Type" in idle_service.api.post("/projects", data={"slug": "shop"}).text
    assert (
        idle_service.api.post("/projects", content=b'\xef\xbb\xbf{"slug": "shop"}', headers=JSON_HEADERS).status_code
        == 201
    )


def test_unknown_hosts_and_origins_are_rejected():
    with run_test_service(worker=False, public_url="https://hubbub.example.com") as service:
        for host, status in {
            "hubbub.example.com": 200,
            "localhost:1": 200,
            "[::1]:80": 200,
            "other.example": 403,
        }.items():
            assert service.api.get("/me", headers={"host": host}).status_code == status
        assert service.create_client(base="").get("/healthz", headers={"host": "a-pod"}).status_code == 200
        for headers in ({"origin": "https://other.example"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}):
            assert service.api.post("/projects", json={"slug": "a"}, headers=headers).status_code == 403
        assert service.api.post("/projects", json={"slug": "a"}, headers={"origin": service.url}).status_code == 201
        invitation = service.api.post("/projects/a/invitations", json={}).json()
        assert invitation["url"].startswith(f"{service.url}/")


def test_unhandled_exception_gets_error_schema_and_route_can_override_header(idle_service):
    from fastapi import Response

    idle_service.app.get("/api/v1/crash")(lambda: 1 / 0)
    idle_service.app.get("/api/v1/framed")(lambda: Response(headers={"content-security-policy": "sandbox"}))
    response = idle_service.api.get("/crash")
    assert get_status_and_code(response) == (500, "failed")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert idle_service.api.get("/framed").headers["content-security-policy"] == "sandbox"


def test_logs_and_metrics_contain_route_templates_not_paths(idle_service, caplog):
    caplog.set_level(logging.INFO, "hubbub")
    path = idle_service.save_project()
    idle_service.api.post(f"{path}/runs", json={"repeats": 3})
    idle_service.api.get(f"{path}/personas/a-secret")
    idle_service.create_client(base="").get("/g/a-secret?token=a-secret")
    lines = [JsonLogFormatter().format(record) for record in caplog.records if record.name.startswith("hubbub")]
    metrics = idle_service.create_client(ADMIN_TOKEN, base="").get("/metrics").text
    assert "a-secret" not in metrics + "".join(lines)
    entry = json.loads(lines[-2])
    assert (entry["route"], entry["status"]) == ("/api/v1/projects/{slug}/personas/{persona_id}", 404)
    assert 'hubbub_conversations{status="queued"} 3.0' in metrics
    assert idle_service.create_client(base="").get("/metrics").status_code == 401


def test_service_is_live_but_not_ready_without_its_database(idle_service, tmp_path):
    client = idle_service.create_client(base="")
    assert client.get("/readyz").status_code == 200
    idle_service.app.state.database = Database(Settings(database_url=f"sqlite:///{tmp_path}/gone/hubbub.db"))
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    assert str(tmp_path) not in idle_service.create_client("any-token").get("/me").text


def test_short_admin_token_is_rejected():
    settings = Settings(admin_token="admin")
    with pytest.raises(InvalidInputError, match="HUBBUB_ADMIN_TOKEN"):
        create_app(Database(settings), settings)


def test_pagination_is_stable_under_inserts_and_deletes(idle_service):
    api, path = (
        idle_service.api,
        idle_service.save_project(personas=[PERSONA | {"name": f"P{index}"} for index in range(5)]),
    )
    first_page = api.get(f"{path}/personas?limit=2").json()
    api.delete(f"{path}/personas/{first_page['items'][1]['id']}")
    api.post(f"{path}/personas", json=PERSONA | {"name": "P5"})
    second_page = api.get(f"{path}/personas", params={"limit": 4, "cursor": first_page["next"]}).json()
    assert [persona["name"] for persona in first_page["items"] + second_page["items"]] == [
        f"P{index}" for index in range(6)
    ]
    assert second_page["next"] is None


def test_openapi_document_is_valid_for_client_generation(idle_service):
    document = idle_service.create_client(base="").get("/openapi.json").json()
    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    for operation in operations:
        assert "422" not in operation["responses"]
        assert list(operation["responses"]["4XX"]["content"]) == ["application/json"]
        for status, response in operation["responses"].items():
            assert status == "204" or all(response["content"].values()), operation["operationId"]
    assert idle_service.create_client(base="").get("/docs").status_code == 404
