"""The `confusable_server` fixture, its prompts, and a model script that selects tools by their descriptions."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.scripted_model import build_tool_call, get_response_schema
from tests.support.servers import SERVERS_DIRECTORY

PARCEL_PROMPTS = [{"say": f"Where is parcel {name}?", "calls": ["get_record"]} for name in "ABCDEFGH"]
ITEM_PROMPTS = [{"say": f"What did I buy in order {name}?", "calls": ["get_details"]} for name in "XY"]
CLEAR_DESCRIPTIONS = {"get_record": "Says where a parcel is. <img id=planted>", "get_details": ""}


def create_tool_picker_script(proposal):
    """Returns a `model.script` that calls the first tool whose description contains the prompt's subject.

    The default tool is get_details. Structured requests are answered with the fields in `proposal`.
    """

    def respond(body):
        if get_response_schema(body):
            return dict.fromkeys(get_response_schema(body)["properties"], "") | proposal
        subject = "parcel" if "parcel" in body["messages"][-1]["content"] else "bought"
        tools = [tool["function"] for tool in body["tools"]]
        name = next((tool["name"] for tool in tools if subject in tool["description"]), "get_details")
        return build_tool_call(name, {"order": "A"})

    return respond


@pytest.fixture
def confusable_server():
    """Returns a function that starts tests/servers/confusable.py with `options`, and returns suite fields for it."""

    def start_server(*options):
        command = [sys.executable, "-S", SERVERS_DIRECTORY / "confusable.py", *options]
        process = exit_stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        exit_stack.callback(process.kill)
        server = {"name": "billing", "url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"}
        return {
            "server": server,
            "personas": [],
            "prompts": PARCEL_PROMPTS + ITEM_PROMPTS,
            "max_steps": 1,
            "clients": ["spec"],
        }

    with ExitStack() as exit_stack:
        yield start_server
