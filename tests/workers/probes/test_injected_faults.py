import sys

import pytest

from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.probes.replay import replay_calls
from tests.support.checks import CheckRecorder
from tests.support.servers import SERVERS_DIRECTORY

CLIENTS = ["spec", "copilot-vscode", "claude-desktop", "claude-code"]
ALL_CLIENTS = set(CLIENTS)
STDIO_FAULTS = {
    "banner-on-stdout": ("stdout-noise", None, ALL_CLIENTS - {"claude-code"}),
    "byte-order-mark": ("stdout-noise", None, ALL_CLIENTS),
    "crash-on-accents": ("server-crash", "search_orders", ALL_CLIENTS),
    "confirms-only-by-elicitation": ("capability-required", "cancel_order", {"claude-desktop"}),
}
HTTP_FAULTS = {
    "endless-cursor": ("protocol-violation", None, ALL_CLIENTS),
    "dead-connection-gets-400": ("protocol-violation", None, ALL_CLIENTS),
    "content-is-a-string": ("protocol-violation", "list_customers", ALL_CLIENTS),
    "boolean-exclusive-minimum": ("invalid-schema", "list_orders", ALL_CLIENTS),
    "array-without-items": ("schema-rejected", "list_products", {"copilot-vscode"}),
    "dotted-name": ("tool-name-rejected", "orders.track", {"claude-desktop"}),
    "paged-tool-list": ("tools-hidden", None, {"claude-desktop"}),
    "long-description": ("text-truncated", "search_orders", {"claude-code"}),
    "answer-only-in-text": ("result-hidden", "track_parcel", {"copilot-vscode", "claude-code"}),
    "answer-only-structured": ("result-hidden", "list_orders", {"claude-desktop"}),
    "large-result": ("result-too-large", "list_products", {"copilot-vscode"}),
    "no-structured-content": ("output-schema-mismatch", "get_order", {"spec", "claude-desktop"}),
    "total-as-string": ("output-schema-mismatch", "get_order", {"spec", "claude-desktop"}),
    "error-without-flag": ("error-as-success", "track_parcel", ALL_CLIENTS),
    "missing-argument-looks-empty": ("invalid-input-accepted", "search_orders", ALL_CLIENTS),
    "optional-is-required": ("valid-input-rejected", "list_orders", ALL_CLIENTS),
    "bare-error": ("unhelpful-error", "get_order", ALL_CLIENTS),
    "stack-trace": ("internal-leak", "get_order", ALL_CLIENTS),
    "read-only-tool-writes": ("annotation-mismatch", "track_parcel", ALL_CLIENTS),
    "crossed-replies": ("concurrency-failure", "search_orders", ALL_CLIENTS),
    "one-client-only": ("concurrency-failure", None, ALL_CLIENTS),
}
NOT_SAFE_TO_REPLAY = ("annotation-mismatch", "capability-required")


def build_clinic_server(*flags):
    return Server(command=[sys.executable, str(SERVERS_DIRECTORY / "clinic.py"), *flags])


async def replay_fingerprints(outcome, original, server):
    recorder = CheckRecorder(outcome.suite.model_copy(update={"server": server}))
    client = original.clients[0]
    async with NetworkContext() as network, recorder.record_trace([client], "replay", "replay") as trace:
        await replay_calls(recorder.suite, recorder.profiles[client], original.replay, network=network, trace=trace)
    return {detection.fingerprint for detection in recorder.detections}


@pytest.mark.parametrize("create_server", ["build_stdio_server", "start_http_server"])
async def test_a_correct_server_has_no_finding_under_any_client(checker, store_server, create_server):
    outcome = await checker(getattr(store_server, create_server)(probe_writes="allow"), clients="all")
    assert outcome.problems == set()
    assert outcome.checked.untested_reasons == {}
    assert outcome.checked.called_tools == {tool["name"] for tool in outcome.checked.tools}


@pytest.mark.parametrize("fault", STDIO_FAULTS | HTTP_FAULTS)
async def test_a_fault_gives_one_finding_that_replays_only_on_the_faulty_server(checker, store_server, fault):
    kind, tool, clients = (STDIO_FAULTS | HTTP_FAULTS)[fault]
    start = store_server.build_stdio_server if fault in STDIO_FAULTS else store_server.start_http_server
    outcome = await checker(start(fault, probe_writes="allow"), clients=CLIENTS)
    detections = outcome.get_detections(kind)
    assert outcome.problems == {(kind, tool)}
    assert len({detection.fingerprint for detection in detections}) == 1
    assert outcome.get_affected_clients(kind) == clients
    assert (detections[-1].confidence == "reproduced") == (kind not in NOT_SAFE_TO_REPLAY)
    assert detections[-1].fingerprint in await replay_fingerprints(outcome, detections[-1], start(fault))
    assert detections[-1].fingerprint not in await replay_fingerprints(outcome, detections[-1], start())


async def test_a_finding_based_on_one_report_is_a_warning_that_cites_it(checker, store_server):
    reported_only = await checker(store_server.start_http_server("answer-only-structured"), clients=["claude-desktop"])
    corroborated = await checker(
        store_server.start_http_server("answer-only-structured"), clients=["claude-desktop", "gemini-cli"]
    )
    assert [
        each.severity
        for each in reported_only.get_detections("result-hidden") + corroborated.get_detections("result-hidden")
    ] == [
        "warning",
        "error",
    ]
    assert "one user's report" in reported_only.get_detections("result-hidden")[0].detail


async def test_a_detection_cites_the_failing_call_and_a_passing_one(checker, store_server):
    outcome = await checker(store_server.start_http_server("optional-is-required"))
    [detection], events = outcome.get_detections("valid-input-rejected"), outcome.traces[0].events
    assert (events[detection.events[0]].arguments, events[detection.events[0]].status) == ({}, "error")
    assert (events[detection.passing_events[0]].arguments, events[detection.passing_events[0]].status) == (
        {"status": "open"},
        "ok",
    )


async def test_a_correct_sdk_server_with_misleading_results_has_no_finding(checker):
    outcome = await checker(build_clinic_server(), clients=["copilot-vscode", "gemini-cli"])
    assert outcome.problems == set()
    assert outcome.checked.untested_reasons == {}


async def test_each_fault_of_an_sdk_server_is_detected(checker):
    outcome = await checker(build_clinic_server("--faulty"), clients=["copilot-vscode", "gemini-cli"])
    assert outcome.problems == {
        ("server-crash", "convert_dose"),
        ("concurrency-failure", "get_vaccines"),
        ("annotation-mismatch", "preview_message"),
        ("annotation-mismatch", "list_reminders"),
        ("annotation-mismatch", "get_leaflet"),
        ("valid-input-rejected", "find_slot"),
        ("valid-input-rejected", "list_pets"),
        ("result-hidden", "get_weight"),
        ("result-hidden", "get_diet"),
        ("internal-leak", "search_drugs"),
        ("internal-leak", "get_owner"),
        ("error-as-success", "get_invoice"),
        ("unhelpful-error", "get_pet"),
    }
    assert {detection.key for detection in outcome.get_detections("valid-input-rejected")} == {
        "vet",
        "limit",
        "species",
    }
    assert outcome.get_detections("server-crash")[0].confidence == "reproduced"
