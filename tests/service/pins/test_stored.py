"""Listing and removing a project's pinned checks."""

import re

import pytest

from tests.support.service import ADMIN_TOKEN

SECRET = "sk-live-0123456789ABCDEF"


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_pin_is_listed_masked_and_removed(cli, idle_service, monkeypatch, is_remote):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    flags = ["--service", idle_service.url] if is_remote else []
    server = {"url": "https://shop.invalid/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}}
    calls = [{"tool": "sign_in", "arguments": {"key": SECRET}}, {"tool": "list_orders"}]
    path = idle_service.save_project(server=server, calls=calls, prompts=[{"say": "Hello", "calls": []}])
    listing = cli("pin", "shop", "--list", *flags).out
    assert SECRET not in listing
    call_id, _, prompt_id = re.findall(r"^# (\S+)", listing, re.MULTILINE)
    for pin_id in (call_id, prompt_id):
        assert "Removed" in cli("pin", pin_id, "--remove", *flags).out
    assert "not found" in cli("pin", call_id, "--remove", *flags).err
    assert [pin["call"]["tool"] for pin in idle_service.api.get(f"{path}/pins").json()["items"]] == ["list_orders"]
