import json

import pytest

from tests.servers.store_rpc import build_text_result
from tests.support.emulation import build_tool

CLIENTS = ["spec", "copilot-vscode", "gemini-cli"]
FORECAST = {"city": "Oslo", "celsius": 21.46, "rain_chance": 0.35, "day": "2026-11-03", "wind": "north_west"}
BOOKS = {"books": [{"id": 41, "title": "Emma", "year": 1815}, {"id": 42, "title": "Dune", "year": 1965}]}


@pytest.mark.parametrize(
    ("content_text", "structured", "affected_clients"),
    [
        ("Oslo: 21.5 °C, a 35% chance of rain on 3 November, wind north-west. A fine day for a walk!", FORECAST, []),
        ("Emma (1815) and Dune (1965) are in.", BOOKS, []),
        (json.dumps(BOOKS, indent=2), BOOKS, []),
        ("Emma and Dune", {"result": "Emma and Dune"}, []),
        ("No book matches. Try fewer words, or look through the list of all the shelves.", {"books": []}, []),
        ("The loan was renewed.", {"ok": True}, []),
        ("Yes, it is on the shelf.", {"available": True}, []),
        ("You have 3 loans.", {"count": 3}, []),
        ("Found 2 books.", BOOKS, ["gemini-cli"]),
        ("Voilà.", {"celsius": 21.46}, ["gemini-cli"]),
        (None, FORECAST, ["gemini-cli"]),
        ("It is due on 3 November.", {"success": True}, ["copilot-vscode"]),
        ("Emma (1815), Dune (1965), Ulysses (1922)", {"count": 3, "took_ms": 12}, ["copilot-vscode"]),
        (json.dumps(BOOKS), {"status": "ok", "request_id": "r-1"}, ["copilot-vscode"]),
        (json.dumps(BOOKS), {}, ["copilot-vscode"]),
    ],
)
async def test_a_result_is_hidden_only_from_clients_that_drop_the_field_with_the_data(
    tool_checker, content_text, structured, affected_clients
):
    result = (build_text_result(content_text) if content_text else {"content": []}) | {"structuredContent": structured}
    outcome = await tool_checker((build_tool(), lambda _: result), clients=CLIENTS)
    assert outcome.get_affected_clients("result-hidden") == set(affected_clients)
    assert len(outcome.problems) == len(affected_clients)


async def test_a_summary_is_enough_from_a_tool_whose_app_shows_the_data(tool_checker):
    board = build_tool(_meta={"ui": {"resourceUri": "ui://books/board"}})
    outcome = await tool_checker(
        (board, lambda _: build_text_result("Here is the board.", structuredContent=BOOKS)), clients=["gemini-cli"]
    )
    assert outcome.problems == set()


@pytest.mark.parametrize(("text", "severity"), [("A cover.", "warning"), ("A red cover. " * 50, "note")])
async def test_an_image_that_a_client_drops_is_a_warning_unless_a_long_text_accompanies_it(
    tool_checker, text, severity
):
    result = {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}, {"type": "text", "text": text}]}
    outcome = await tool_checker((build_tool(), lambda _: result), clients=["codex", "copilot-cli"])
    assert [(each.severity, each.clients) for each in outcome.get_detections("result-hidden")] == [
        (severity, ["copilot-cli"])
    ]


@pytest.mark.parametrize(
    "result",
    [
        {"content": ["Emma"]},
        {"content": [{"type": "json", "json": {}}]},
        {"content": [{"type": "text", "text": {"title": "Emma"}}]},
        {"content": [{"type": "image", "data": "AA=="}]},
        build_text_result("Emma", isError="true"),
        build_text_result("[1]", structuredContent=[1]),
    ],
)
async def test_a_malformed_result_is_only_a_protocol_violation(tool_checker, result):
    assert (await tool_checker((build_tool(), lambda _: result), clients=CLIENTS)).problems == {
        ("protocol-violation", "find")
    }


async def test_a_failure_need_not_match_the_output_schema(tool_checker):
    tool = build_tool(outputSchema={"type": "object", "required": ["title"]})
    assert (
        await tool_checker((tool, lambda _: build_text_result("The library is closed.", isError=True)))
    ).problems == set()
    assert (await tool_checker((tool, lambda _: {"error": "closed"}))).problems == {("error-as-success", "find")}


async def test_structured_content_that_repeats_an_embedded_resource_hides_nothing(tool_checker):
    blocks = [{"type": "resource", "resource": {"uri": "file:///a.bin", "mimeType": "font/woff", "blob": "AA=="}}]
    outcome = await tool_checker(
        (build_tool(), lambda _: {"content": blocks, "structuredContent": {"content": blocks}}), clients=CLIENTS
    )
    assert outcome.problems == set()
    outcome_with_data = await tool_checker(
        (build_tool(), lambda _: {"content": blocks, "structuredContent": BOOKS}), clients=CLIENTS
    )
    assert outcome_with_data.get_affected_clients("result-hidden") == {"gemini-cli"}
