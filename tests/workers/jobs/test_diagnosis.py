"""The judge's hypotheses, from their verification to one finding for each cause."""

import json
import sys

import pytest

from hubbub.schemas.events import VerdictEvent
from hubbub.schemas.suite.server import Server
from tests.servers import invoices
from tests.support.scripted_model import build_tool_call, get_response_schema, get_tool_names

NO_OBSERVATION = {"found": False, "text": "", "entry": 0}
LIST_ENTRY, BALANCE_ENTRY, ANSWER_ENTRY = 1, 2, 3


def build_hypothesis(kind, title, tool="", entry=BALANCE_ENTRY, **fields):
    defaults = {"detail": "As cited.", "argument": "", "other_tool": "", "quote": "", "harmed_user": False}
    return {**defaults, "kind": kind, "title": title, "tool": tool, "entries": [entry], "fix": "Edit it.", **fields}


@pytest.fixture
def run_diagnosis(run_suite, model):
    """Return a run with one failed conversation for each goal in `hypotheses_by_goal`.

    `reviews_by_title` has the review's fields for each suspected cause. A `same_as` is another cause's title.
    """

    def execute_run(hypotheses_by_goal, reviews_by_title):
        def build_reviews(prompt):
            suspected = json.loads(prompt.rpartition("\n")[2])["suspected"]
            ids = {item["title"]: item["id"] for item in suspected}
            defaults = {"reason": "Reviewed.", "status": "supported", "offered_by": "", "title": "", "fix": ""}
            return [
                {**defaults, **review, "id": ids[title], "same_as": ids.get(review.get("same_as"), 0)}
                for title, review in reviews_by_title.items()
            ]

        def answer_request(body):
            properties, last = (get_response_schema(body) or {}).get("properties", {}), body["messages"][-1]
            if "reviews" in properties:
                return {"reviews": build_reviews(last["content"])}
            if "hypotheses" in properties:
                hypotheses = next(value for goal, value in hypotheses_by_goal.items() if goal in last["content"])
                remarks = {"unsupported": NO_OBSERVATION, "better_tool": NO_OBSERVATION, "hypotheses": hypotheses}
                return {"reason": "Wrong.", "evidence": [ANSWER_ENTRY], "outcome": "not-met", **remarks}
            if (names := get_tool_names(body)) and last["role"] != "tool":
                lister, getter = (next(name for name in names if part in name) for part in ("invoices", "balance"))
                return [build_tool_call(lister, {"ledger": "north-7", "status": "overdue"}), build_tool_call(getter)]
            return None

        model.script = answer_request
        persona = {
            "name": "Clerk",
            "about": "Chases payments.",
            "goals": [{"want": goal} for goal in hypotheses_by_goal],
        }
        return run_suite(Server(command=[sys.executable, invoices.__file__]), max_turns=1, personas=[persona])

    return execute_run


def get_warnings(finished_run):
    return {finding.kind: finding for finding in finished_run.report.findings if finding.severity != "note"}


def test_each_cause_is_one_finding_with_its_failed_goals(run_diagnosis, model, cli):
    ignored = {"tool": "list_invoices", "entry": LIST_ENTRY, "argument": "status", "harmed_user": True}
    finished_run = run_diagnosis(
        {
            "First goal": [
                build_hypothesis("argument-ignored", "The filter has no effect", **ignored),
                build_hypothesis("missing-capability", "void an invoice", entry=ANSWER_ENTRY),
                build_hypothesis("undocumented-unit", "Cents", "get_balance", quote="45000"),
            ],
            "Second goal": [
                build_hypothesis("argument-ignored", "Paid invoices are listed as overdue", **ignored),
                build_hypothesis("missing-capability", "voiding invoices", entry=ANSWER_ENTRY),
            ],
            "Third goal": [
                build_hypothesis("misleading-result", "100 times too high", "get_balance", harmed_user=True)
            ],
        },
        {
            "Cents": {"title": "get_balance returns cents", "fix": "Return dollars."},
            "100 times too high": {"same_as": "Cents"},
        },
    )
    findings = get_warnings(finished_run)
    assert {kind: (each.confidence, each.affected.count, each.failed_goals) for kind, each in findings.items()} == {
        "argument-ignored": ("reproduced", 2, 2),
        "undocumented-unit": ("judged", 2, 1),
        "missing-capability": ("judged", 2, 0),
    }
    confirmed, unit = findings["argument-ignored"], findings["undocumented-unit"]
    assert not confirmed.in_check
    assert (unit.title, unit.fix) == ("get_balance returns cents", "Return dollars.")

    request = next(json.dumps(body["messages"]) for body in model.requests if "hypotheses" in json.dumps(body))
    assert all(text in request for text in ("Chases payments", "invoices of each ledger", "inputSchema", "Birch"))
    assert cli("replay", confirmed.id).status == 1
    assert cli("replay", unit.id).status == 3
    assert "get_balance" in cli("pin", "--print", unit.id).out
    assert "45000" in cli("pin", "--print", finished_run.conversations[0].id).out
    summary = cli("analyse").out
    assert summary.count("Proof: ") == 3
    assert "get_balance returns cents" in summary


def test_unconfirmed_hypotheses_are_suspected_or_rejected(run_diagnosis):
    finished_run = run_diagnosis(
        {
            "First goal": [
                build_hypothesis("misleading-result", "Stale", "get_balance", harmed_user=True),
                build_hypothesis("incomplete-result", "Unreviewed", "list_invoices", LIST_ENTRY),
                build_hypothesis("missing-capability", "show the debt", entry=ANSWER_ENTRY),
                build_hypothesis("misleading-result", "Unknown tool", "get_weather"),
                build_hypothesis("argument-ignored", "Unknown argument", "get_balance", argument="year"),
                build_hypothesis("misleading-result", "Unknown entry", "get_balance", entry=99),
            ]
        },
        {"Stale": {"status": "unsupported"}, "No tool offers: show the debt": {"offered_by": "get_balance"}},
    )
    assert {kind: finding.tool for kind, finding in get_warnings(finished_run).items()} == {
        "misleading-description": "get_balance",
        "goal-failed": None,
    }
    assert {finding.title for finding in finished_run.report.findings if finding.suspected} == {"Stale", "Unreviewed"}
    hypotheses = finished_run.get_events(VerdictEvent)[0].hypotheses
    assert [each.title for each in hypotheses if each.rejection] == [
        "Unknown tool",
        "Unknown argument",
        "Unknown entry",
    ]


def test_a_failed_goal_counts_towards_the_hypothesis_whose_event_decided_it(run_diagnosis):
    hypothesis = build_hypothesis("misleading-result", "Stale", "get_balance", entries=[BALANCE_ENTRY, ANSWER_ENTRY])
    findings = run_diagnosis({"Get the balance": [hypothesis]}, {"Stale": {}}).report.findings
    assert {finding.kind for finding in findings} & {"misleading-result", "goal-failed"} == {"misleading-result"}
