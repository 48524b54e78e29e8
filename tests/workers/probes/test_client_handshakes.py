"""A stdio server is started for another client's handshake only where the result could differ."""


def count_handshakes(recorder):
    return sum(trace.events[0].goal == "handshake" for trace in recorder.traces)


async def test_further_handshakes_follow_only_if_the_server_reacts_to_a_capability(checker, store_server):
    indifferent = await checker(store_server.build_stdio_server(), clients=["all"])
    reactive = await checker(store_server.build_stdio_server("with-tools-by-capability"), clients=["all"])
    assert 0 < count_handshakes(indifferent) <= 3 < count_handshakes(reactive)
    assert {"chatgpt", "claude-code", "cursor"} <= {
        client for trace in reactive.traces[1:] for client in trace.events[0].clients
    }
