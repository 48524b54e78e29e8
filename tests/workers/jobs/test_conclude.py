"""The conclude job: reproduction of findings, and themes proposed by the judge."""

from itertools import cycle

import pytest

from tests.support.scripted_model import (
    build_error_response,
    build_schema_instance,
    build_tool_call,
    get_response_schema,
    get_tool_names,
)

CRASH_SEQUENCE = [
    ("list_orders", {}),
    ("search_orders", {"query": "gift for Ana"}),
    ("list_customers", {}),
    ("track_parcel", {"order_id": "ORD-1042"}),
]
COMPLAINTS = ["No refund", "Give my money back", "Won't reimburse me", "So slow", "It took ages", "Rude"]


def script_tool_calls(model, calls):
    def script(body):
        call_count = sum(message["role"] == "tool" for message in body["messages"])
        return build_tool_call(*calls[call_count]) if get_tool_names(body) and call_count < len(calls) else None

    model.script = script


def test_a_fault_found_only_in_a_conversation_is_minimised(run_suite, store_server, model, cli):
    script_tool_calls(model, CRASH_SEQUENCE)
    finding, *rest = run_suite(store_server.build_stdio_server("crash-after-a-gift-search")).report.findings
    assert (finding.kind, finding.confidence, finding.in_check) == ("server-crash", "reproduced", False)
    assert [call["tool"] for call in finding.replay] == ["search_orders", "track_parcel"]
    assert [evidence.kind for evidence in finding.evidence] == ["replay", "swarm"]
    assert (finding.failed_goals, {other.severity for other in rest}) == (1, {"note"})
    assert cli("replay", finding.id).status == 1


def test_a_write_is_never_replayed_automatically(run_suite, store_server, model):
    script_tool_calls(model, [("cancel_order", {"order_id": "ORD-1042"})])
    finding = run_suite(store_server.build_stdio_server("crash-on-cancel", writes="allow")).report.findings[0]
    assert (finding.kind, finding.confidence) == ("server-crash", "observed")
    assert store_server.get_called_tools().count("cancel_order") == 1


def script_complaints(model, themes):
    reasons = cycle(COMPLAINTS)

    def script(body):
        fields = (get_response_schema(body) or {}).get("properties", {})
        if "rating" in fields:
            return build_schema_instance(get_response_schema(body)) | {
                "rating": 1,
                "reason": next(reasons),
                "move": "give-up",
            }
        return themes if "themes" in fields else None

    model.script = script


def count_complaints(finished_run):
    return {
        finding.title: finding.affected.count
        for finding in finished_run.report.findings
        if finding.kind == "low-rating"
    }


def count_theme_requests(model):
    return sum("themes" in (get_response_schema(body) or {}).get("properties", {}) for body in model.requests)


def test_the_judge_names_themes_once_and_code_counts_them(run_suite, store_server, model, cli):
    themes = [
        {"title": "getting money back", "keywords": ["refund", "money", "reimburse"]},
        {"title": "long waits", "keywords": ["slow", "ages"]},
        {"title": "manners", "keywords": ["rude"]},
        {"title": "invented", "keywords": ["the", "blockchain"]},
    ]
    script_complaints(model, {"themes": themes})
    first, second = (run_suite(store_server.start_http_server(), repeats=6) for _ in range(2))
    assert count_complaints(first) == {
        "Simulated users complain about: getting money back": 3,
        "Simulated users complain about: long waits": 2,
        "A simulated user complained: Rude": 1,
    }
    assert (count_complaints(second), count_theme_requests(model)) == (count_complaints(first), 1)
    assert cli("replay", first.report.findings[0].id).status == 3


@pytest.mark.parametrize("answer", [build_error_response(503), "I cannot help"], ids=["down", "prose"])
def test_the_run_ends_without_the_judges_themes(run_suite, store_server, model, answer):
    script_complaints(model, answer)
    finished_run = run_suite(store_server.start_http_server(), repeats=6)
    assert (finished_run.report.verdict, count_complaints(finished_run)) == (
        "pass",
        {"Assorted complaints of simulated users": 6},
    )
    assert 1 <= count_theme_requests(model) <= 2
