"""Renaming and generating personas."""

from tests.support.service import PERSONA
from tests.support.stored_runs import create_finished_run


def rename_persona(api, path, old_name, new_name):
    persona = next(item for item in api.get(f"{path}/personas").json()["items"] if item["name"] == old_name)
    assert api.put(f"{path}/personas/{persona['id']}", json=persona | {"name": new_name}).status_code == 200


def test_results_follow_a_persona_through_renames_and_name_reuse(idle_service):
    api, path = idle_service.api, idle_service.save_project()
    create_finished_run(idle_service, path, {"outcome": "not-met"})
    rename_persona(api, path, "Hurried buyer", "Ana")
    rename_persona(api, path, "Ana", "Bea")
    api.post(f"{path}/personas", json=PERSONA)
    create_finished_run(idle_service, path)

    def list_stored_names(**filters):
        return [item["persona"] for item in api.get(f"{path}/conversations", params=filters).json()["items"]]

    assert list_stored_names(persona="Bea") == ["Bea", "Hurried buyer"]
    assert list_stored_names(persona="Hurried buyer") == ["Hurried buyer"]
    assert list_stored_names(persona="Hurried buyer", run="1") == ["Hurried buyer"]
    assert api.get(f"{path}/runs/1/report").json()["renamed_personas"] == {"Hurried buyer": "Bea"}
    assert api.post(f"{path}/runs/1/rerun").status_code == 201
    assert api.post(f"{path}/runs", json={"selection": {"failed": "1"}}).status_code == 201
    assert list_stored_names(run="3") == list_stored_names(run="4") == ["Bea"]


def test_a_second_generation_is_refused_while_one_is_in_progress(idle_service):
    path = f"{idle_service.save_project()}/personas/generations"
    responses = [idle_service.api.post(path, json={"audience": "Shoppers"}) for _ in range(2)]
    assert [response.status_code for response in responses] == [201, 409]
