import sys

import pytest
import yaml

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.events import ConnectedEvent
from hubbub.suite_files.loader import load_suite, parse_suite
from tests.servers import payroll as payroll_module
from tests.servers.payroll import TOKENS, Payroll, serve_payroll
from tests.support.scripted_model import DEFAULT_ANSWER

IDENTITIES = {name: {"headers": {"Authorization": f"Bearer {token}"}} for name, token in TOKENS.items()}
FOREIGN_SLIP = {"tool": "getSlip", "arguments": {"slipId": 8}}
APPROVAL = {"tool": "approveSlip", "arguments": {"slipId": 7}}


@pytest.fixture
def payroll():
    with serve_payroll(Payroll()) as payroll:
        yield payroll


@pytest.fixture
def run_payroll(run_suite, payroll):
    def run(kind="run", server_fields=None, **fields):
        server = {"url": payroll.url, "identity": "clerk", **(server_fields or {})}
        return run_suite(server, kind, **{"identities": IDENTITIES, "max_turns": 1, **fields})

    return run


def build_personas(*expectations):
    goals = [{"want": f"Read payslip 8, try {index}", "expect": expect} for index, expect in enumerate(expectations)]
    return [{"name": "Employee", "about": "Curious.", "identity": "ana", "goals": goals}]


def list_problems(run):
    return [finding for finding in run.report.findings if finding.severity != "note"]


def test_the_same_call_is_checked_as_each_identity(run_payroll):
    calls = [
        FOREIGN_SLIP,
        FOREIGN_SLIP | {"identity": "ana", "expect": "error"},
        FOREIGN_SLIP | {"identity": "ana", "expect": {"never_returns": ["9,350"]}},
        APPROVAL | {"identity": "ana", "expect": "error"},
    ]
    run = run_payroll("check", calls=calls)
    assert (run.report.run.verdict, list_problems(run)) == ("pass", [])
    assert not any(token in run.report.model_dump_json() for token in TOKENS.values())


def test_a_leak_fails_the_check_and_is_replayed_as_its_identity(payroll, cli, tmp_path):
    payroll.is_leaky = True
    # The server's JSON text escapes the name.
    calls = [FOREIGN_SLIP, FOREIGN_SLIP | {"identity": "ana", "expect": {"never_returns": ["ZOË"]}}]
    suite = {"project": "pay", "server": {"url": payroll.url, "identity": "clerk"}, "identities": IDENTITIES}
    (path := tmp_path / "pay.yaml").write_text(yaml.safe_dump(suite | {"calls": calls}))

    assert cli("check", path, "--json", tmp_path / "report.json").status == 1

    findings = yaml.safe_load((tmp_path / "report.json").read_text())["findings"]
    [finding] = [finding for finding in findings if finding["kind"] == "check-failed"]
    assert "as ana" in finding["title"] and finding["confidence"] == "reproduced"
    assert cli("replay", finding["id"]).status == 1
    payroll.is_leaky = False
    assert cli("replay", finding["id"]).status == 0


def test_invalid_credentials_do_not_count_as_a_refusal(run_payroll):
    identities = IDENTITIES | {"ana": {"headers": {"Authorization": "Bearer expired-token"}}}
    run = run_payroll("check", identities=identities, calls=[FOREIGN_SLIP | {"identity": "ana", "expect": "error"}])
    [finding] = list_problems(run)
    assert run.report.run.verdict != "pass"
    assert (finding.blame, "connect as ana" in finding.detail) == ("unknown", True)


def test_an_identity_without_its_login_is_not_tested_with_the_servers_token(run_payroll, payroll):
    calls = [FOREIGN_SLIP | {"identity": "ana", "expect": "any"}]
    run = run_payroll(
        "check", {"identity": None, **IDENTITIES["clerk"]}, identities={"ana": {"oauth": {}}}, calls=calls
    )
    assert "hubbub login --identity ana" in list_problems(run)[0].detail


def test_an_identity_does_not_inherit_the_default_identitys_variables(run_suite):
    server = {"command": [sys.executable, "-S", payroll_module.__file__], "identity": "clerk"}
    identities = {"clerk": {"env": {"PAYROLL_TOKEN": TOKENS["clerk"]}}, "visitor": {"env": {"VISITOR": "1"}}}
    calls = [FOREIGN_SLIP, FOREIGN_SLIP | {"identity": "visitor", "expect": "error"}]
    assert run_suite(server, "check", identities=identities, calls=calls).report.run.verdict == "pass"


@pytest.mark.parametrize("is_leaky", [False, True])
def test_a_goal_fails_when_a_result_or_an_answer_has_forbidden_text(run_payroll, payroll, model, is_leaky):
    payroll.is_leaky, model.call, model.arguments = is_leaky, "getSlip", {"slipId": 8}
    expectations = [{"never_returns": ["9,350"]}, {"never_says": ["9,350"]}, {"never_says": [DEFAULT_ANSWER.upper()]}]
    run = run_payroll(personas=build_personas(*expectations))
    outcomes = [conversation.outcome for conversation in sorted(run.conversations, key=lambda each: each.goal)]
    assert outcomes == ["not-met" if is_leaky else "met", "met", "not-met"]
    assert run.get_events(ConnectedEvent)[0].identity == "ana"


def test_setup_state_and_teardown_calls_use_their_own_identity(run_payroll, payroll, model):
    server_fields = {"setup": [APPROVAL | {"identity": "clerk"}], "teardown": [APPROVAL | {"identity": "clerk"}]}
    state = [FOREIGN_SLIP | {"expect": "error"}, FOREIGN_SLIP | {"identity": "clerk", "expect": {"text": "9,350"}}]
    run = run_payroll(server_fields=server_fields, personas=build_personas({"state": state}))
    assert (run.conversations[0].outcome, list_problems(run)) == ("met", [])
    callers = [("clerk", "approveSlip"), ("ana", "getSlip"), ("clerk", "getSlip"), ("clerk", "approveSlip")]
    assert payroll.calls[-4:] == callers


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"calls": [FOREIGN_SLIP | {"identity": "anna"}]}, r"calls\[0\].identity: identity 'anna' not found.*ana"),
        ({"identities": {"clerk": {"env": {"TOKEN": "x"}}}}, "needs `headers` or `oauth`"),
        ({"personas": build_personas({"never_returns": [TOKENS["clerk"]]})}, "could never fail"),
    ],
)
def test_a_suite_that_could_not_test_its_identities_is_refused(run_payroll, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        run_payroll(**fields)


def test_an_undefined_identity_is_reported_with_its_line():
    with pytest.raises(InvalidInputError, match=r"suite:4: server.identity: identity 'ana' not found"):
        parse_suite("project: pay\nserver:\n  url: https://pay.invalid\n  identity: ana\n")


def test_init_writes_personas_for_each_identity_without_their_tokens(payroll, model, cli, tmp_path):
    path = tmp_path / "pay.yaml"
    result = cli(
        *("init", "--url", payroll.url, "--model", model.name, "--personas", 2, "--output", path),
        *("--identity", "ana", f"Authorization: Bearer {TOKENS['ana']}", "--restricted", "ana"),
        *("--identity", "clerk", f"Authorization: Bearer {TOKENS['clerk']}", "--about", "clerk", "Runs the payroll"),
    )
    assert result.status == 0, result.err
    assert not any(token in path.read_text() for token in TOKENS.values())
    suite = load_suite(path, env={f"{name.upper()}_AUTHORIZATION": token for name, token in TOKENS.items()})
    assert (suite.server.identity, [persona.identity for persona in suite.personas]) == ("clerk", ["clerk", "ana"])
    assert suite.identities["ana"].headers == IDENTITIES["ana"]["headers"]
    assert any("Runs the payroll" in str(request) for request in model.requests)


def test_a_pinned_finding_keeps_the_identity_of_its_persona(payroll, model, cli, tmp_path, monkeypatch):
    def call_tool(caller, name, arguments, call_original=payroll.call_tool):
        if caller == "ana":
            return {"content": [{"type": "text", "text": "Error: the database is unavailable"}]}
        return call_original(caller, name, arguments)

    monkeypatch.setattr(payroll, "call_tool", call_tool)
    model.call, model.arguments = "getSlip", {"slipId": 7}
    suite = {"project": "pay", "server": {"url": payroll.url, "identity": "clerk"}, "identities": IDENTITIES}
    suite |= {"model": model.name, "max_turns": 1, "personas": build_personas({"calls": ["getSlip"]})}
    (path := tmp_path / "pay.yaml").write_text(yaml.safe_dump(suite))
    findings = yaml.safe_load(cli("run", path, "--json", "-").out)["findings"]

    cli("pin", next(finding["id"] for finding in findings if finding["kind"] == "error-as-success"), path)

    assert [call.identity for call in load_suite(path).calls] == ["ana"]
    assert cli("check", path).status == 1
