VALID_CALL = {"tool": "get_order", "arguments": {"order_id": "ORD-1042"}}
UNKNOWN_ID_CALL = {"tool": "get_order", "arguments": {"order_id": "nope"}}


async def test_each_fixed_call_that_misses_its_expectation_is_a_finding(checker, store_server):
    calls = [
        VALID_CALL,
        UNKNOWN_ID_CALL | {"expect": "error"},
        VALID_CALL | {"expect": {"text": "Wool socks", "structured": {"status": "open"}}},
        UNKNOWN_ID_CALL,
        VALID_CALL | {"expect": {"max_bytes": 10}},
        {"tool": "no_such_tool"},
    ]
    outcome = await checker(store_server.start_http_server(), calls=calls)
    failed = [outcome.traces[0].events[detection.events[0]] for detection in outcome.get_detections("check-failed")]
    assert [(call.origin, call.probe) for call in failed] == [("fixed", {"index": n}) for n in (3, 4, 5)]
    assert {kind for kind, _ in outcome.problems} == {"check-failed"}


async def test_a_fixed_call_is_its_own_permission_to_write_once(checker, store_server):
    cancel = {"tool": "cancel_order", "arguments": {"order_id": "ORD-1040"}, "expect": "error"}
    outcome = await checker(store_server.start_http_server(), calls=[cancel], clients="all")
    assert store_server.get_called_tools().count("cancel_order") == 1
    assert outcome.get_detections("check-failed")[0].confidence == "observed"
    assert outcome.checked.untested_reasons == {}


async def test_a_failed_call_keeps_its_fingerprint_at_any_index(checker, store_server):
    server = store_server.start_http_server(tools=["get_order"])
    first, second = [await checker(server, calls=calls) for calls in ([UNKNOWN_ID_CALL], [VALID_CALL, UNKNOWN_ID_CALL])]
    assert first.get_detections("check-failed")[0].fingerprint == second.get_detections("check-failed")[0].fingerprint
