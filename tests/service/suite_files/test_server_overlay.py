import pytest

from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.server_overlay import overlay_server


@pytest.mark.parametrize("base_tools", [None, [], ["a"], ["a", "b"]])
@pytest.mark.parametrize("override_tools", [None, [], ["b"], ["a", "c"]])
def test_a_tool_is_offered_only_if_both_definitions_offer_it(base_tools, override_tools):
    base = Server(declared="store", tools=base_tools, exclude_tools=["d"])
    override = Server(command=["store"], tools=override_tools, exclude_tools=["e"])
    merged = overlay_server(base, override)
    assert all(
        merged.is_tool_enabled(name) == (base.is_tool_enabled(name) and override.is_tool_enabled(name))
        for name in "abcdef"
    )


def test_the_address_is_replaced_and_credentials_are_merged():
    base = Server(name="shop", declared="store", headers={"a": "1", "b": "1"}, secrets=["one"], writes=["pay"])
    override = Server(url="https://shop.invalid", headers={"A": "2"}, secrets=["two"], writes="allow")
    expected = Server(
        name="shop", url="https://shop.invalid", headers={"b": "1", "A": "2"}, secrets=["one", "two"], writes=["pay"]
    )
    assert dict(overlay_server(base, override)) == dict(expected)


def test_an_empty_allowlist_on_a_declared_server_calls_no_tool(server_declarer, store_server, service):
    server_declarer(store_server.build_command())
    service.save_project(server={"declared": "store", "tools": []})
    service.complete_run(kind="check")
    assert store_server.get_received_params("tools/list")
    assert store_server.get_called_tools() == []
