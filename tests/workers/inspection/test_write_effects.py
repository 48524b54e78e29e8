import pytest

from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.write_effects import RecordKey, infer_write_effect


@pytest.mark.parametrize(
    ("name", "description", "argument", "expected"),
    [
        ("create_user", "Create a user with a first name.", "first_name", ("created", [])),
        ("add_plant", "Add a plant to the catalogue.", "common_name", ("created", [])),
        ("add_note", "Add a note to a project.", "project_name", ("changed", [RecordKey("project", "Rose")])),
        ("add_note", "", "project_id", ("changed", [RecordKey("project", "Rose")])),
    ],
)
def test_a_create_tool_changes_another_record_only_if_an_argument_refers_to_one(name, description, argument, expected):
    tool = ServerModel([{"name": name, "description": description}]).tools[name]
    result = {"content": [{"type": "text", "text": "Added."}]}
    call = ToolCallEvent(tool=name, arguments={argument: "Rose"}, origin="model", status="ok", result=result)
    assert infer_write_effect(tool, call) == expected
