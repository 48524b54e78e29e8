import weakref

from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.result_cache import cache_by_result
from hubbub_workers.mcp_client.recorder import TrafficCounter


class Summary:
    pass


def build_call(traffic, text, size):
    result = traffic.intern_result("search", {"content": [{"type": "text", "text": text}]}, size)
    return ToolCallEvent(tool="search", arguments={}, origin="probe", status="ok", result=result, size=size)


def test_equal_large_results_are_inspected_once_whatever_the_length_of_their_request_id():
    traffic, summarize = TrafficCounter(), cache_by_result(lambda _: Summary())
    first, other, repeated = (
        build_call(traffic, "a", 5000),
        build_call(traffic, "b", 5000),
        build_call(traffic, "a", 5001),
    )

    assert summarize(first) is summarize(repeated)
    assert summarize(first) is not summarize(other)


def test_a_cached_value_is_released_with_its_call():
    call, summarize = build_call(TrafficCounter(), "a", 5000), cache_by_result(lambda _: Summary())
    summary = weakref.ref(summarize(call))
    assert summary() is not None

    del call

    assert summary() is None
