"""`hubbub clients install`, with a script in place of npm."""

import os

import pytest


@pytest.fixture
def install_npm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HUBBUB_CLIENTS_DIR", str(tmp_path / "clients"))

    def write_script(text):
        (tmp_path / "npm").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/npm.log\n{text}\n')
        (tmp_path / "npm").chmod(0o755)

    return write_script


def test_pinned_release_is_installed_once_and_its_licence_is_named(cli, install_npm, tmp_path):
    bundle = "node_modules/@google/gemini-cli/bundle"
    install_npm(f"mkdir -p {bundle} && touch {bundle}/gemini.js")
    for name in ("gemini-cli", "native/gemini-cli"):
        result = cli("clients", "install", name)
        assert result.status == 0
        assert "gemini-cli 0.72.0 (licence: Apache-2.0)" in result.out
    [arguments] = (tmp_path / "npm.log").read_text().splitlines()
    assert {"--ignore-scripts", "@google/gemini-cli@0.72.0"} <= set(arguments.split())
    assert (tmp_path / "clients/gemini-cli/0.72.0" / bundle / "gemini.js").exists()


def test_failed_installation_leaves_no_release(cli, install_npm, tmp_path):
    install_npm("mkdir node_modules; echo registry unreachable >&2; exit 1")
    result = cli("clients", "install", "codex")
    assert result.status == 3
    assert "registry unreachable" in result.err
    assert not any(path.is_dir() for path in (tmp_path / "clients/codex").iterdir())


@pytest.mark.parametrize("names", [[], ["cursor"]])
def test_invalid_names_list_the_native_clients(cli, install_npm, names):
    result = cli("clients", "install", *names)
    assert result.status == 2
    assert "claude-code, codex, copilot-cli, gemini-cli, opencode" in result.err
