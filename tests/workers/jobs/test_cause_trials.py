"""The fix trial with which a run tests a judged wording cause, and the identity of judged causes across runs."""

import json

import pytest

from hubbub.db.tables.runs import RunRow
from hubbub.fixes import trial_planning
from hubbub.runs.service import load_suite_snapshot, request_run_stop
from hubbub.runs.usage import get_run_usage
from hubbub.schemas.suite.server import Server
from hubbub_workers.detectors.conversation.capability_keys import compute_capability_key
from tests.servers.helpdesk import build_server, serve_in_thread
from tests.support.scripted_model import build_tool_call, get_response_schema

NEW_DESCRIPTION = "Agents have no ticket numbers."
NO_OBSERVATION = {"found": False, "text": "", "entry": 0}
WORDING_CAUSE = {"kind": "misleading-description", "tool": "find_agents", "title": "It omits a precondition"}


class ScriptedDiagnosis:
    """Each goal fails with `hypotheses`, unless the assistant was shown `NEW_DESCRIPTION`."""

    def __init__(self):
        self.hypotheses = [WORDING_CAUSE]
        self.propose_description = lambda: NEW_DESCRIPTION

    def answer_request(self, body):
        properties, last = (get_response_schema(body) or {}).get("properties", {}), body["messages"][-1]
        if "reviews" in properties:
            review = {
                "reason": "Reviewed.",
                "same_as": 0,
                "status": "supported",
                "offered_by": "",
                "title": "",
                "fix": "",
            }
            suspected = json.loads(last["content"].rpartition("\n")[2])["suspected"]
            return {"reviews": [{**review, "id": cause["id"]} for cause in suspected]}
        if "hypotheses" in properties:
            return self._build_verdict(is_met="Correct answer" in last["content"])
        if "find_agents" in properties:
            return dict.fromkeys(properties, "") | {"find_agents": self.propose_description()}
        if body.get("tools") and last["role"] == "tool":
            return "Correct answer" if NEW_DESCRIPTION in json.dumps(body["tools"]) else "Wrong answer"
        return build_tool_call("find_agents") if body.get("tools") else None

    def _build_verdict(self, *, is_met):
        defaults = {"detail": "As cited.", "entries": [1], "fix": "Edit it.", "harmed_user": True}
        defaults |= dict.fromkeys(("tool", "argument", "other_tool", "quote"), "")
        hypotheses = [] if is_met else [defaults | hypothesis for hypothesis in self.hypotheses]
        remarks = {"unsupported": NO_OBSERVATION, "better_tool": NO_OBSERVATION, "hypotheses": hypotheses}
        return {"reason": "Judged.", "evidence": [2], "outcome": "met" if is_met else "not-met", **remarks}


@pytest.fixture
def script(model):
    diagnosis = ScriptedDiagnosis()
    model.script = diagnosis.answer_request
    return diagnosis


@pytest.fixture
def run_goals(run_suite, script):
    """Return a function that runs `goal_count` goals, and returns the run and its findings from the judge."""
    with serve_in_thread(build_server()) as url:

        def execute_run(goal_count=10, writes="deny", **fields):
            goals = [{"want": f"Goal {index}"} for index in range(goal_count)]
            personas = [{"name": "Agent", "about": "Assigns tickets.", "goals": goals}]
            server = Server(url=url, tools=["find_agents"], writes=writes)
            finished_run = run_suite(server, personas=personas, max_turns=1, **fields)
            return finished_run, [finding for finding in finished_run.report.findings if finding.affected.count]

        yield execute_run


@pytest.fixture
def large_share(monkeypatch):
    """With the default share, a trial needs a run of over 100 conversations. This share suffices for ten."""
    monkeypatch.setattr(trial_planning, "MAX_SPENDING_SHARE", 3)


def count_tokens(database, run_id):
    with database.open_read_session() as session:
        return sum(entry.input_tokens + entry.output_tokens for entry in get_run_usage(session, run_id))


@pytest.mark.usefixtures("large_share")
def test_a_trial_that_helps_confirms_the_cause(run_goals, database, cli):
    finished_run, [finding] = run_goals()
    assert (finding.confidence, finding.severity, finding.trial.outcome) == ("reproduced", "warning", "helped")
    assert (finding.affected.count, finding.affected.of) == (10, 10)
    assert NEW_DESCRIPTION in finding.fix
    # The trial has more conversations than the run, so the run's total is larger only if it includes the trial's.
    trial_tokens = count_tokens(database, finding.trial.id)
    assert trial_tokens < count_tokens(database, finished_run.id) < 2 * trial_tokens
    assert "Confirmed by a trial of new descriptions" in cli("analyse").out


@pytest.mark.usefixtures("large_share")
def test_cancelling_the_run_stops_its_trial_and_leaves_the_cause_judged(run_goals, script, database):
    def cancel_run():
        with database.open_write_session() as session:
            request_run_stop(session, session.query(RunRow).filter_by(number=1).one().id)
        return NEW_DESCRIPTION

    script.propose_description = cancel_run
    _, [finding] = run_goals()
    assert (finding.confidence, finding.trial.outcome, finding.fix) == ("judged", "untested", "Edit it.")


@pytest.mark.parametrize(
    ("share", "fields", "expected_reason"),
    [
        (trial_planning.MAX_SPENDING_SHARE, {}, "more than 25% of what the run spent"),
        (3, {"hooks": {"after_run": [{"command": ["true"]}]}}, "would repeat"),
    ],
)
def test_a_trial_is_skipped_with_its_reason(run_goals, monkeypatch, model, share, fields, expected_reason):
    monkeypatch.setattr(trial_planning, "MAX_SPENDING_SHARE", share)
    _, [finding] = run_goals(**fields)
    assert (finding.confidence, finding.trial.outcome) == ("judged", "skipped")
    assert expected_reason in finding.trial.reason
    assert not any("find_agents" in (get_response_schema(body) or {}).get("properties", {}) for body in model.requests)


@pytest.mark.usefixtures("large_share")
def test_a_trial_needs_isolated_writes_and_gets_only_the_rest_of_the_budget(run_goals, database):
    finished_run, [finding] = run_goals(writes="allow")
    spent_tokens = count_tokens(database, finished_run.id)
    with database.open_read_session() as session:
        run = session.get_one(RunRow, finished_run.id)
        suite = load_suite_snapshot(session, run)
        assert "not isolated" in finding.trial.reason

        suite.budget.tokens = spent_tokens * 7 // 2
        plan = trial_planning.plan_trial(session, run, suite, finding)
        assert 2 * spent_tokens < plan.suite.budget.tokens <= suite.budget.tokens - spent_tokens
        suite.budget.tokens = spent_tokens * 2
        with pytest.raises(trial_planning.TrialSkippedError, match="the rest of its budget"):
            trial_planning.plan_trial(session, run, suite, finding)


def test_a_judged_cause_keeps_its_id_and_dismissal_when_the_judge_rewords_it(run_goals, script, cli):
    def build_capability(title):
        return {"kind": "missing-capability", "title": title}

    script.hypotheses = [WORDING_CAUSE | {"argument": "query"}, build_capability("change an agent's team")]
    first_ids = {finding.kind: finding.id for finding in run_goals(1)[1]}
    assert cli("dismiss", first_ids["missing-capability"], "Not planned").status == 0
    script.hypotheses = [WORDING_CAUSE, build_capability("edit the team"), build_capability("delete a team")]
    findings = {finding.title.removeprefix("No tool offers: "): finding for finding in run_goals(1)[1]}
    wording, reworded, other = (findings[title] for title in (WORDING_CAUSE["title"], "edit the team", "delete a team"))
    assert (wording.id, wording.state, wording.suspected) == (first_ids["misleading-description"], "recurring", None)
    assert (reworded.id, reworded.dismissed.reason) == (first_ids["missing-capability"], "Not planned")
    assert (other.state, other.dismissed) == ("new", None)


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        ("reopen a ticket", "Reopening closed tickets", True),
        ("change a ticket's priority", "edit the priority of an existing ticket", True),
        ("delete a ticket", "delete a ticket's comment", False),
        ("list archived tickets", "list deleted tickets", False),
        ("change the billing address", "change the shipping address", False),
    ],
)
def test_capability_keys_ignore_wording_only(first, second, is_equal):
    assert (compute_capability_key(first) == compute_capability_key(second)) is is_equal
