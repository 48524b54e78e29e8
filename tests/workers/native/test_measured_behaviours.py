"""The profiles against what the real clients did. `hubbub clients verify all --json FILE` writes the data."""

import json
from pathlib import Path

import pytest

from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.native.clients.registry import NATIVE_CLIENTS
from hubbub_workers.native.verification import service
from hubbub_workers.native.verification.emulated_client import capture_profile

MEASUREMENTS = json.loads(Path(__file__).with_name("measured_behaviours.json").read_text())


@pytest.mark.parametrize("name", NATIVE_CLIENTS)
async def test_profile_predicts_every_measured_behaviour(name):
    profile, measurement = load_profiles()[name], MEASUREMENTS[name]
    assert await service.predict_behaviours(profile) == measurement["measured"]
    assert profile.measured_version == NATIVE_CLIENTS[name].version == measurement["version"]


def test_verify_prints_each_disagreement_and_fails(cli, monkeypatch, tmp_path):
    """An emulation with two changed facts stands in for a new release of the client."""
    changed_profile = load_profiles([{"name": "opencode", "pages": "first", "images": False}])["opencode"]
    monkeypatch.setattr(
        service, "capture_real_client", lambda _, scenario, __: capture_profile(changed_profile, scenario)
    )
    monkeypatch.setattr("hubbub_workers.native.installation.resolve_client_program", lambda *_: [])

    result = cli("clients", "verify", "opencode@9.0.0", "--json", tmp_path / "measured.json")

    assert result.status == 1
    assert "opencode 9.0.0: the profile matches 55 of 58 behaviours" in result.out
    assert "third-page not offered offered" in " ".join(result.out.split())
    assert json.loads((tmp_path / "measured.json").read_text())["opencode"]["profile_mismatches"] == {
        "third-page": "offered",
        "text-and-image": "text, image",
        "text-image-structured": "text, image",
    }


@pytest.mark.parametrize(
    ("name", "status", "problem"),
    [
        ("codex", 3, "run `hubbub clients install codex`"),
        ("codex@../x", 2, "exact version"),
        ("cursor", 2, "no native"),
    ],
)
def test_verify_refuses_a_client_that_it_cannot_start(cli, monkeypatch, tmp_path, name, status, problem):
    monkeypatch.setenv("HUBBUB_CLIENTS_DIR", str(tmp_path))
    result = cli("clients", "verify", name)
    assert result.status == status
    assert problem in result.err
