import re
from datetime import date
from pathlib import Path

import pytest
import yaml

import hubbub.suite_files.clients
import hubbub_workers.emulation
from hubbub.core.errors import InvalidInputError
from hubbub.schemas.clients.facts import GRADE_DESCRIPTIONS, get_max_severity
from hubbub.schemas.clients.profile import ClientBehaviour
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.suite_files.clients.registry import load_profiles, select_profiles
from tests.support.emulation import CLIENTS

CLIENTS_DIRECTORY = Path(hubbub.suite_files.clients.__file__).parent


def test_all_means_every_profile_once():
    options = SuiteOptions(clients=["Codex", "all"], profiles=[{"name": "mine"}])
    assert list(select_profiles(options)) == ["codex", *(name for name in CLIENTS if name != "codex"), "mine"]


@pytest.mark.parametrize("client", CLIENTS[1:])
def test_every_fact_has_a_public_source_a_date_and_a_grade(client):
    document = yaml.safe_load((CLIENTS_DIRECTORY / "profiles" / f"{client}.yaml").read_text())
    assert {fact["source"] for fact in document["facts"].values()} == set(document["sources"])
    assert {key for fact in document["facts"].values() for key in fact} <= {"value", "grade", "source", "note"}
    for key, fact in load_profiles()[client].facts.items():
        assert key in ClientBehaviour.model_fields
        assert fact.grade in GRADE_DESCRIPTIONS.keys() - {"custom", "spec", "unknown"}
        assert fact.source.startswith("https://") and re.fullmatch(r"(read )?20\d\d-\d\d(-\d\d)?", fact.date)
        assert bool(fact.version) == (fact.grade == "measured")


@pytest.mark.parametrize("client", CLIENTS[1:])
def test_unknown_and_unemulated_facts_fall_back_to_spec(client):
    profile, spec = load_profiles()[client], load_profiles()["spec"]
    unemulated_keys = [
        key
        for key in ClientBehaviour.model_fields
        if profile.get_evidence_grade(key) in ("unknown", "inferred", "unverified")
    ]
    assert unemulated_keys and all(getattr(profile, key) == getattr(spec, key) for key in unemulated_keys)


def test_a_weak_fact_caps_a_findings_severity():
    grades = ("source", "reports", "report", "inferred", "unverified")
    assert [get_max_severity(grade) for grade in grades] == ["error", "error", "warning", "note", "note"]


def test_no_client_is_named_in_the_code():
    for directory in (CLIENTS_DIRECTORY, Path(hubbub_workers.emulation.__file__).parent):
        # native.py lists the programs that can be run, and holds no behaviour.
        for path in set(directory.glob("*.py")) - {CLIENTS_DIRECTORY / "native.py"}:
            assert not re.search(r"(?i)copilot|claude|chatgpt|codex|gemini.cli|['\"]cursor['\"]", path.read_text()), (
                path
            )


def test_a_custom_profile_inherits_values_nested_fields_and_evidence():
    entries = [
        {"name": "short", "extends": "codex", "naming": {"limit": 40}, "protocol": date(2025, 3, 26)},
        {"name": "shorter", "extends": "short", "deferral": None},
    ]
    profile = load_profiles(entries)["shorter"]
    assert (profile.naming.limit, profile.naming.template) == (40, "mcp__{server}__{tool}")
    assert (profile.protocol, profile.deferral) == ("2025-03-26", None)
    assert (profile.get_evidence_grade("naming"), profile.get_evidence_grade("pages")) == ("custom", "measured")
    assert load_profiles(entries)["shorter"] is profile


def test_a_built_in_name_changes_that_client_for_this_suite_alone():
    changed = load_profiles([{"name": "codex", "pages": "first"}])["codex"]
    assert (changed.title, changed.pages, changed.approval) == ("Codex CLI", "first", "unless-harmless")
    assert load_profiles()["codex"].pages == "all"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"extends": "codex"}, "it needs a `name`"),
        ({"name": "all"}, "other than `all`"),
        ({"name": "first"}, "an earlier profile is also named 'first'"),
        ({"name": "My Agent"}, "name: use only lower-case"),
        ({"name": "a", "extends": "codx"}, "did you mean 'codex'?"),
        ({"name": "a", "extend": "codex"}, "did you mean 'extends'?"),
        ({"name": "a", "facts": {}}, "unknown key 'facts'"),
        ({"name": "a", "pages": "some"}, "pages: must be 'all' or 'first'"),
        ({"name": "a", "naming": {"limt": 40}}, "naming.limt: unknown key; did you mean 'limit'?"),
        ({"name": "a", "naming": {"template": "{server}"}}, "naming.template: must contain {tool}"),
        ({"name": "a", "tool_cap": 40}, "tool_cap: must be a mapping with keys among limit, loses"),
        ({"name": "a", "tool_cap": {}}, "tool_cap.limit: is required"),
        ({"name": "a", "capabilities": {"roots": True}}, "capabilities.roots: must be a mapping"),
    ],
)
def test_an_invalid_profile_error_names_the_field(entry, message):
    with pytest.raises(InvalidInputError, match=rf"^profiles\[1\]: .*{re.escape(message)}"):
        load_profiles([{"name": "first"}, entry])
