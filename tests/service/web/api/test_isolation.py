"""Authentication and authorisation of every route in the OpenAPI document."""

import re

from tests.support.service import PERSONA
from tests.support.stored_runs import create_populated_project

REQUEST_BODIES = {
    "replace_persona": PERSONA,
    "change_member": {"role": "viewer"},
    "dismiss_finding": {"reason": "Known."},
    "set_run_baseline": {"run": "1"},
}


def iter_routes(service):
    for path, methods in service.app.openapi()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path.removeprefix("/api/v1"), REQUEST_BODIES.get(operation["operationId"])


def fill_path_parameters(path, ids):
    return re.sub(r"\{(\w+)\}", lambda match: ids.get(match[1], "x"), path)


def test_unauthenticated_request_gets_401_before_validation(idle_service):
    for client in (idle_service.create_client(), idle_service.create_client("hubbub_wrong")):
        for method, path, _ in [*iter_routes(idle_service), ("GET", "/nowhere", None)]:
            response = client.request(
                method, fill_path_parameters(path, {}), content=b"{", headers={"content-type": "application/json"}
            )
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), (method, path)


def test_member_cannot_access_another_projects_data(idle_service):
    foreign_ids = create_populated_project(idle_service, "theirs")
    idle_service.save_project("mine")
    non_member = idle_service.create_member("editor", "mine").api
    for method, path, body in iter_routes(idle_service):
        if "{slug}" not in path:
            continue
        assert non_member.request(method, fill_path_parameters(path, foreign_ids), json=body).status_code == 404, (
            method,
            path,
        )
        if path.count("{") > 1:
            response = non_member.request(method, fill_path_parameters(path, foreign_ids | {"slug": "mine"}), json=body)
            assert response.status_code in (
                (404,) if set(re.findall(r"\{(\w+)\}", path)) <= set(foreign_ids) else (404, 422)
            ), (method, path)
    for resource in ("conversations", "ratings"):
        assert non_member.get(f"/projects/mine/{resource}?run={foreign_ids['run']}").status_code == 404
        assert non_member.get(f"/projects/mine/{resource}?finding=timeout").status_code == 404
    for resource in ("runs", "conversations", "findings", "invitations"):
        assert non_member.get(f"/projects/mine/{resource}").json()["items"] == []
        assert idle_service.api.get(f"/projects/theirs/{resource}").json()["items"]
    assert [project["slug"] for project in non_member.get("/projects").json()["items"]] == ["mine"]


def test_viewer_has_read_only_access(idle_service):
    ids = create_populated_project(idle_service, "shop")
    viewer = idle_service.create_member("viewer").api
    for method, path, body in iter_routes(idle_service):
        if "{slug}" in path:
            status = viewer.request(method, fill_path_parameters(path, ids), json=body).status_code
            expected = idle_service.api.get(fill_path_parameters(path, ids)).status_code if method == "GET" else 403
            assert status == expected, (method, path)


def test_only_admins_manage_projects_and_people(idle_service):
    idle_service.save_project()
    editor = idle_service.create_member("editor")
    assert editor.api.post("/projects", json={"slug": "new"}).status_code == 403
    assert editor.api.delete("/projects/shop").status_code == 403
    assert editor.api.get("/people").status_code == 403
    assert editor.api.patch(f"/people/{editor.id}", json={"admin": True}).status_code == 403
    assert editor.api.delete("/people/admin").status_code == 403
    assert idle_service.api.patch(f"/people/{editor.id}", json={"admin": True}).json()["admin"]
    assert editor.api.post("/projects", json={"slug": "new"}).status_code == 201
    assert editor.api.delete("/people/admin").status_code == 409
    assert idle_service.api.delete(f"/people/{editor.id}").status_code == 204
    assert editor.api.get("/me").status_code == 401
