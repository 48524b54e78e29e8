"""A goal's `expect`, and a prompt's calls, in whole runs."""

from tests.support.runs import PERSONA
from tests.support.scripted_model import build_tool_call, get_tool_names

ORDER = {"order_id": "ORD-1042"}
TOOLS = ["search_orders", "get_order", "cancel_order"]
SEARCH_CALL = {"tool": "search_orders", "arguments": {"query": "ORD-1042"}}


def build_state_checks(status):
    return [{"tool": "get_order", "arguments": ORDER, "expect": {"structured": {"status": status}}}]


def create_call_script(*calls):
    """Return a model script that makes one of `calls` per step."""

    def script(body):
        call_count = sum(message["role"] == "tool" for message in body["messages"])
        if call_count < len(calls) and get_tool_names(body):
            return build_tool_call(
                next(name for name in get_tool_names(body) if calls[call_count][0] in name),
                calls[call_count][1],
                id="same",
            )
        return "Done." if get_tool_names(body) else None

    return script


def test_each_kind_of_expectation_passes_and_fails(run_suite, store_server, model):
    model.script = create_call_script(("search_orders", SEARCH_CALL["arguments"]), ("cancel_order", ORDER))
    cases = [
        (
            {
                "calls": [SEARCH_CALL, "cancel_order"],
                "never": ["list_orders"],
                "state": build_state_checks("cancelled"),
            },
            "every expectation",
        ),
        ({"max_turns": 2, "max_tokens": 10**6, "max_usd": 1}, "every expectation"),
        ({"says": ["DONE"]}, "every expectation"),
        ({"says": ["done", "cancelled"]}, "never said “cancelled”"),
        ({"calls": ["cancel_order", SEARCH_CALL]}, "expected a call to search_orders"),
        ({"calls": [SEARCH_CALL | {"arguments": {"query": "socks"}}]}, 'got search_orders with {"query": "ORD-1042"}'),
        ({"calls": []}, "expected no call"),
        ({"never": [SEARCH_CALL]}, "search_orders was tried"),
        ({"state": build_state_checks("open")}, "at the end, get_order: expected data"),
        ({"max_turns": 1}, "it took 2 turns"),
        ({"max_tokens": 10}, "tokens, and at most 10"),
        ({"max_usd": 1e-6}, "dollars, and at most"),
    ]
    goals = [{"want": f"Goal {index}", "expect": expect} for index, (expect, _) in enumerate(cases)]
    finished_run = run_suite(
        store_server.build_stdio_server(writes="allow", tools=TOOLS),
        personas=[PERSONA | {"goals": goals}],
        model="openai/gpt-4o",
    )
    assert [conversation.outcome for conversation in finished_run.conversations] == ["met"] * 3 + ["not-met"] * 9
    for conversation, (_, reason) in zip(finished_run.conversations, cases, strict=True):
        assert reason in conversation.reason


def test_a_prompt_expects_its_calls_in_order(run_suite, store_server, model):
    model.script = create_call_script(("search_orders", SEARCH_CALL["arguments"]), ("get_order", ORDER))
    prompts = [
        {"say": "Where is it?", "calls": calls} for calls in ([SEARCH_CALL, "get_order"], ["get_order", SEARCH_CALL])
    ]
    finished_run = run_suite(store_server.build_stdio_server(), personas=[], prompts=prompts)
    assert [prompt.outcome for prompt in finished_run.report.prompts] == ["met", "not-met"]


def test_the_end_state_is_never_read_with_a_tool_that_writes(run_suite, store_server, model):
    goal = {"want": "Look", "expect": {"state": [{"tool": "cancel_order", "arguments": ORDER}]}}
    report = run_suite(store_server.build_stdio_server(writes="allow"), personas=[PERSONA | {"goals": [goal]}]).report
    assert report.verdict == "inconclusive"
    assert "expect.state may only read" in report.run.reasons[0]
    assert "cancel_order" not in store_server.get_called_tools()
