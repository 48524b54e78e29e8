import json

import pytest

from hubbub.core.errors import InvalidInputError
from hubbub_sdk.target import Prompt, TargetOptions, resolve_target

CONFIG = {
    "inputs": [{"id": "token", "description": "API token", "password": True}],
    "servers": {"cafe": {"command": "cafe"}, "shop": {"command": "shop", "env": {"TOKEN": "${input:token}"}}},
}


@pytest.fixture
def options(tmp_path):
    (tmp_path / "mcp.json").write_text(json.dumps(CONFIG))
    return TargetOptions(config_path=tmp_path / "mcp.json")


def test_the_prompt_callback_selects_the_server_and_supplies_its_inputs(options):
    answers = {Prompt("Which server?", ("cafe  cafe", "shop  shop")): "2", Prompt("API token:", is_secret=True): "abc"}
    server = resolve_target(options, answers.pop).suite.server
    assert (server.name, server.env, answers) == ("shop", {"TOKEN": "abc"}, {})


def test_without_a_prompt_callback_an_ambiguous_config_is_rejected(options):
    with pytest.raises(InvalidInputError, match="cafe, shop"):
        resolve_target(options)
