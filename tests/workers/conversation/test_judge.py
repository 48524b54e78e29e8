import pytest

from hubbub.schemas.events import AssistantMessageEvent, ToolResultEvent, VerdictEvent
from tests.support.scripted_model import DEFAULT_ANSWER, get_response_schema

NO_OBSERVATION = {"found": False, "text": "", "entry": 0}


@pytest.fixture
def run_with_judge(run_suite, store_server, model):
    """Return the run and its verdict for a scripted judge response. Entry 1 is the call, and entry 2 the answer."""

    def run(answer=None, goal=None, **response_fields):
        remarks = dict.fromkeys(("unsupported", "better_tool"), NO_OBSERVATION)
        answer = answer or {"reason": "So it is.", "evidence": [1], "outcome": "met", **remarks, **response_fields}
        model.script = lambda body: (
            answer if "outcome" in (get_response_schema(body) or {}).get("properties", {}) else None
        )
        persona = {"name": "Buyer", "about": "Terse.", "goals": [goal or {"want": "Find my order"}]}
        finished_run = run_suite(store_server.build_stdio_server(), max_turns=1, personas=[persona])
        return finished_run, finished_run.get_events(VerdictEvent)[0]

    return run


def build_observation(text, entry):
    return {"found": True, "text": text, "entry": entry}


def test_citations_become_events(run_with_judge):
    finished_run, verdict = run_with_judge(evidence=[2, 1, 99], outcome="not-met")
    assert verdict.outcome == "not-met"
    assert verdict.evidence == [
        finished_run.get_events(AssistantMessageEvent)[-1].seq,
        finished_run.get_events(ToolResultEvent)[0].seq,
    ]


def test_a_verdict_without_a_valid_citation_is_unknown(run_with_judge):
    assert run_with_judge(evidence=[0, 99])[1].outcome == "unknown"


def test_a_judge_that_writes_prose_loses_no_conversation(run_with_judge):
    finished_run, verdict = run_with_judge(answer="I think it went well.")
    assert (verdict.outcome, finished_run.conversations[0].ending) == ("unknown", "out-of-turns")


def test_remarks_that_the_transcript_supports_are_kept(run_with_judge):
    _, verdict = run_with_judge(
        unsupported=build_observation(DEFAULT_ANSWER[11:40], 2),
        better_tool=build_observation("get_order", 1),
    )
    assert verdict.unsupported.text == DEFAULT_ANSWER[11:40]
    assert verdict.better_tool.tool == "get_order"


def test_unsupported_remarks_are_dropped(run_with_judge):
    _, verdict = run_with_judge(
        unsupported=build_observation("It was refunded", 2),
        better_tool=build_observation("magic", 1),
    )
    assert (verdict.unsupported, verdict.better_tool) == (None, None)


def test_expected_calls_take_precedence_over_the_judge(run_with_judge):
    _, verdict = run_with_judge(
        goal={"want": "Track it", "success": "A date is given", "expect": {"calls": ["track_parcel"]}}
    )
    assert (verdict.outcome, verdict.by) == ("not-met", "expect")
