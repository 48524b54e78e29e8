import argparse
import io
import json
import sys
from pathlib import Path

import pytest

from hubbub.core.errors import HubbubError
from hubbub.suite_files.masking import create_suite_masker
from hubbub_cli.arguments import add_target_arguments, resolve_target_arguments

SUITE = """
project: shop
server: {name: shop, url: "https://shop.test/mcp", headers: {authorization: old, X-Tenant: "7"}, read_only: [get]}
models: {assistant: [a, b], judge: c}
clients: [cursor]
"""
CONFIG = {
    "inputs": [{"id": "shop-region", "description": "Which region?"}],
    "servers": {"Café Orders": {"command": "cafe"}, "shop": {"command": "shop", "args": ["${input:shop-region}"]}},
}


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def use_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.yaml").write_text(SUITE)
    Path("mcp.json").write_text(json.dumps(CONFIG))


def resolve_arguments(*arguments, command=()):
    parser = argparse.ArgumentParser()
    add_target_arguments(parser)
    resolved_target = resolve_target_arguments(parser.parse_args(arguments, argparse.Namespace(command=list(command))))
    return resolved_target.suite, resolved_target.needs_server_name


def test_a_command_defaults_to_the_working_directory_and_all_clients(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "on")
    suite, needs_server_name = resolve_arguments("--env", "A=b=c", "--env", "PASSED", command=["shop", "--fast"])
    assert (suite.server.command, suite.server.cwd) == (["shop", "--fast"], str(tmp_path))
    assert (suite.server.env, suite.clients, needs_server_name) == ({"A": "b=c", "PASSED": "on"}, ["all"], True)
    assert (suite.server.writes, suite.server.probe_writes) == ("deny", "deny")


def test_an_env_value_is_masked_regardless_of_its_name():
    suite, _ = resolve_arguments("--env", "SHOP=correct-horse", "--env", "PAGE_SIZE=20000", command=["shop"])
    assert create_suite_masker(suite)("correct-horse 20000") == "*** 20000"


def test_hubbub_yaml_is_the_default_suite():
    Path("shop.yaml").rename("hubbub.yaml")
    suite, needs_server_name = resolve_arguments()
    assert (suite.project, suite.clients, needs_server_name) == ("shop", ["cursor"], False)


def test_flags_override_the_suite():
    flags = ["--clients", "spec, codex", "--model", "m", "--timeout", "2.5", "--allow-writes"]
    suite, _ = resolve_arguments("shop.yaml", *flags, "--header", "Authorization: Bearer a:b")
    assert (suite.clients, suite.timeout) == (["spec", "codex"], 2.5)
    assert suite.resolve_role_models().model_dump() == {"user": "m", "assistant": ["m"], "judge": "m"}
    assert (suite.server.writes, suite.server.probe_writes) == ("allow", "deny")
    assert suite.server.headers == {"X-Tenant": "7", "Authorization": "Bearer a:b"}


def test_a_target_changes_only_the_address_of_a_suites_server():
    suite, needs_server_name = resolve_arguments("shop.yaml", command=["shop"])
    assert (suite.server.url, suite.server.command, suite.server.read_only) == (None, ["shop"], ["get"])
    assert (suite.server.name, suite.clients, needs_server_name) == ("shop", ["cursor"], False)


def test_hubbub_model_has_the_lowest_precedence(monkeypatch):
    monkeypatch.setenv("HUBBUB_MODEL", "fallback")
    assert resolve_arguments("--url", "http://localhost:1")[0].resolve_role_models().user == "fallback"
    assert resolve_arguments("shop.yaml")[0].resolve_role_models().user == "a"


def test_a_config_names_the_server_and_the_project():
    suite, needs_server_name = resolve_arguments("--config", "mcp.json", "--server", "Café Orders")
    assert (suite.project, suite.server.name, needs_server_name) == ("cafe-orders", "Café Orders", False)


def test_env_supplies_an_input_variable():
    server = resolve_arguments("--config", "mcp.json", "--server", "shop", "--env", "shop-region=eu")[0].server
    assert (server.command, server.env) == (["shop", "eu"], {})


def test_a_terminal_prompts_for_the_server_and_its_inputs(monkeypatch):
    monkeypatch.setattr(sys, "stdin", FakeTerminal("2\neu\n"))
    monkeypatch.setattr(sys, "stderr", FakeTerminal())
    assert resolve_arguments("--config", "mcp.json")[0].server.command == ["shop", "eu"]
    assert "Café Orders" in sys.stderr.getvalue()
    assert "Which region?" in sys.stderr.getvalue()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "there is no hubbub.yaml here"),
        (["nothing.yaml"], "nothing.yaml: no such file"),
        (["http://localhost:1/mcp"], "--url"),
        (["--config", "mcp.json"], "several servers: Café Orders, shop"),
        (["--config", "mcp.json", "--server", "shpo"], "did you mean 'shop'"),
        (["--config", "mcp.json", "--server", "shop"], "needs a value for shop-region"),
        (["--config", "mcp.json", "--url", "http://a.test"], "give one target"),
        (["--config", "mcp.json", "--server", "Café Orders", "--header", "A: b"], "--header is for"),
        (["shop.yaml", "--server", "shop"], "--server requires --config"),
        (["--url", "localhost:3000"], "must start with http://"),
        (["--url", "http://a.test", "--header", "Bearer x"], "'Name: value'"),
        (["--url", "http://a.test", "--header", "A: b\r\nC: d"], "on one line"),
        (["--url", "http://a.test", "--header", "Authorization: Bearer "], "is a variable unset"),
        (["shop.yaml", "--env", "UNSET_"], "NAME=VALUE"),
        (["shop.yaml", "--timeout", "0"], "--timeout: "),
        (["shop.yaml", "--clients", "curser"], "cursor"),
    ],
)
def test_invalid_arguments_give_status_2(arguments, expected_message):
    with pytest.raises(HubbubError, match=expected_message) as exception_info:
        resolve_arguments(*arguments)
    assert exception_info.value.exit_status == 2
