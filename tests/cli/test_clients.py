import json

from hubbub_cli.main import main
from tests.support.emulation import CLIENTS


def test_the_comparison_has_every_client_and_shows_unknowns(capsys):
    assert main(["clients"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert {row[0] for row in rows} >= set(CLIENTS)
    assert ["codex", "0.182.0"] in rows
    assert ["copilot-cloud", "never", "unknown", "unknown"] in rows


def test_a_clients_facts_are_printed_with_their_sources(capsys):
    assert main(["clients", "copilot-cli"]) == 0
    known, unknown = capsys.readouterr().out.split("Unknown, so taken from spec")
    assert "a run of the client itself (version 1.0.102, 2027-01-07)" in known
    assert "https://github.com/github/copilot-cli" in known
    assert "transports" in unknown


def test_json_distinguishes_the_documented_value_from_the_emulated_value(capsys):
    assert main(["clients", "--json"]) == 0
    clients = {client["name"]: client["facts"] for client in json.loads(capsys.readouterr().out)["clients"]}
    fact = clients["cursor"]["tool_cap"]
    assert (tuple(clients), fact["value"], fact["emulated"], fact["grade"]) == (
        CLIENTS,
        {"limit": 80},
        None,
        "unverified",
    )


def test_a_profile_defined_in_the_suite_is_printed(capsys, tmp_path):
    (tmp_path / "s.yaml").write_text("project: p\nserver: {command: [x]}\nprofiles: [{name: mine, pages: first}]")
    assert main(["clients", "mine", "--suite", str(tmp_path / "s.yaml")]) == 0
    assert "From the suite's own profile" in capsys.readouterr().out


def test_a_mistyped_name_gets_a_suggestion(capsys):
    assert main(["clients", "vscode"]) == 2
    assert "did you mean 'copilot-vscode'?" in capsys.readouterr().err
