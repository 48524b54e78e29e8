"""Complete runs against fake providers that enforce the hosted providers' rules."""

import json

import pytest

from hubbub.schemas.events import ToolCallEvent, ToolsOfferedEvent
from tests.support.provider_formats import build_native_script
from tests.support.scripted_model import DEFAULT_ANSWER, ScriptedMessage, build_schema_instance, get_response_schema

CLIENTS = [
    "chatgpt",
    "claude-code",
    "claude-desktop",
    "codex",
    "copilot-cli",
    "copilot-cloud",
    "copilot-vscode",
    "cursor",
    "gemini-cli",
    "spec",
]
PERSONA = {
    "name": "Clerk",
    "about": "Terse.",
    "goals": [{"want": "List the customers", "success": "They are listed", "expect": {"calls": ["list_customers"]}}],
}


def choose_call(tool_names, result_count):
    """Calls list_customers until there are three results, after a tool search if the client defers it."""
    if not tool_names or result_count >= 3:
        return None
    if name := next((name for name in tool_names if name.endswith("list_customers")), None):
        return name, {}
    [search_tool] = [name for name in tool_names if "tool" in name.lower() and "search" in name.lower()]
    return search_tool, {"query": "list_customers"}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai/gpt-5.4-mini", "/v1/chat/completions"),
        ("openai/responses/gpt-6.1-terra", "/v1/responses"),
        ("anthropic/claude-sonnet-5-6", "/v1/messages"),
        ("gemini/gemini-3.8-flash", ":generateContent"),
    ],
)
def test_a_swarm_finishes_under_every_client(run_suite, store_server, multi_provider_model, name, path):
    multi_provider_model.script = build_native_script(choose_call)
    server = store_server.start_http_server("without-properties")
    run_result = run_suite(server, model=name, clients=CLIENTS, personas=[PERSONA], budget={"usd": 100})

    assert multi_provider_model.violations == []
    assert all(path in request_path for request_path, _ in multi_provider_model.request_heads)
    results = sorted((conversation.client, conversation.outcome) for conversation in run_result.conversations)
    assert results == [(client, "met") for client in CLIENTS]
    assert {conversation.ending for conversation in run_result.conversations} == {"out-of-turns"}
    assert run_result.report.verdict == "pass"
    assert all(usage.priced for usage in run_result.report.summary.usage)
    searching_clients = set()
    for conversation in run_result.conversations:
        assert any(call.tool == "list_customers" for call in run_result.get_events(ToolCallEvent, conversation))
        if len({len(offered.tools) for offered in run_result.get_events(ToolsOfferedEvent, conversation)}) > 1:
            searching_clients.add(conversation.client)
    assert searching_clients >= {"claude-code", "codex", "cursor"}
    if name.startswith("anthropic"):
        assert any("'thinking'" in str(body["messages"]) for body in multi_provider_model.requests)


def test_a_tool_count_over_the_model_s_limit_is_not_blamed_on_the_server(run_suite, store_server, model):
    run_result = run_suite(
        store_server.start_http_server("--tools=125"), model="openai/gpt-5.4-mini", clients=["gemini-cli"]
    )
    [conversation] = run_result.conversations
    assert (conversation.blame, conversation.outcome, run_result.report.verdict) == (
        "provider",
        "unknown",
        "inconclusive",
    )
    assert "tool count exceeds" in conversation.detail
    assert "schema-rejected" not in {finding.kind for finding in run_result.report.findings}


def test_a_filtered_answer_is_not_scored(run_suite, store_server, model):
    filtered = ScriptedMessage({"role": "assistant", "content": None}, "content_filter")
    model.script = lambda body: filtered if body.get("tools") else None
    run_result = run_suite(store_server.start_http_server())
    [conversation] = run_result.conversations
    assert (conversation.blame, conversation.outcome) == ("provider", "unknown")
    assert not {"goal-failed", "low-rating"} & {finding.kind for finding in run_result.report.findings}


def test_a_dollar_budget_stops_an_unpriced_openrouter_model(run_suite, store_server, multi_provider_model):
    def respond(body):
        usage = {"prompt_tokens": 1000, "completion_tokens": 40, "total_tokens": 1040, "cost": 0.01}
        text = json.dumps(build_schema_instance(schema)) if (schema := get_response_schema(body)) else DEFAULT_ANSWER
        return ScriptedMessage({"role": "assistant", "content": text}, usage=usage)

    multi_provider_model.script = respond
    report = run_suite(
        store_server.start_http_server(), model="openrouter/acme/new", repeats=200, concurrency=1, budget={"usd": 0.5}
    ).report
    assert 0.1 < sum(usage.usd for usage in report.summary.usage) <= 0.5
    assert any("$0.5" in reason for reason in report.run.reasons)
