import asyncio
import gzip
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest
from yarl import URL

from hubbub_workers.http_target import HttpTarget

OK_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
JSON_HEADERS = {"content-type": "application/json"}


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as client_session:
        yield client_session


@asynccontextmanager
async def serve_bytes(response):
    """Yields a URL, and a queue that receives each request's head. The body is never parsed."""
    heads, writers = asyncio.Queue(), []

    async def handle_connection(reader, writer):
        writers.append(writer)
        with suppress(asyncio.IncompleteReadError):
            heads.put_nowait(await reader.readuntil(b"\r\n\r\n"))
            writer.write(response)

    server = await asyncio.start_server(handle_connection, "127.0.0.1", 0)
    try:
        yield URL.build(scheme="http", host="127.0.0.1", port=server.sockets[0].getsockname()[1]), heads
    finally:
        server.close()
        for writer in writers:
            writer.transport.abort()


def normalize_head(head):
    request_line, *header_lines = head.decode().strip().split("\r\n")
    return request_line, sorted(map(str.lower, header_lines))


@pytest.mark.parametrize("uses_proxy", [False, True])
@pytest.mark.parametrize(("method", "body"), [("POST", b"{}"), ("POST", None), ("GET", None), ("DELETE", None)])
async def test_the_request_equals_that_of_the_session(session, method, body, uses_proxy):
    async with serve_bytes(b"HTTP/1.1 204 -\r\nConnection: close\r\n\r\n") as (server_url, heads):
        origin = URL("http://mcp.test") if uses_proxy else server_url
        url = origin.with_user("zoe").with_password("s/3").with_path("/a b").with_query(q="é").with_fragment("part")
        proxy = str(server_url.with_user("proxy").with_password("key")) if uses_proxy else None
        headers = JSON_HEADERS | {"accept": "text/event-stream", "host": "other.test"}
        expected = await session.request(method, url, headers=headers, data=body, proxy=proxy)
        response = await HttpTarget(session, method, url, proxy).send_request(headers, body)
    assert (response.status, response.url) == (expected.status, expected.url)
    assert normalize_head(heads.get_nowait()) == normalize_head(heads.get_nowait())


async def test_a_header_of_one_request_is_absent_from_the_next(session):
    async with serve_bytes(b"HTTP/1.1 204 -\r\nConnection: close\r\n\r\n") as (url, heads):
        target = HttpTarget(session, "POST", url, None)
        await target.send_request({"authorization": "Bearer first"}, b"{}")
        await target.send_request({}, None)
    assert [b"Bearer first" in heads.get_nowait() for _ in range(2)] == [True, False]


async def test_a_line_break_in_a_header_is_rejected(session):
    async with serve_bytes(OK_RESPONSE) as (url, heads):
        with pytest.raises(ValueError, match=r"(?i)newline|control character"):
            await HttpTarget(session, "POST", url, None).send_request({"x-tenant": "a\r\nx-role: admin"}, b"{}")
    assert heads.empty()


async def test_an_interim_response_is_skipped_and_the_body_is_decompressed(session):
    body = gzip.compress(b"ok")
    head = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n"
    async with serve_bytes(head % len(body) + body) as (url, _):
        response = await HttpTarget(session, "POST", url, None).send_request(JSON_HEADERS, b"{}")
        assert (response.status, await response.read()) == (200, b"ok")


async def test_a_response_is_read_although_the_server_does_not_read_a_large_body(session):
    async with serve_bytes(b"HTTP/1.1 413 -\r\nContent-Length: 0\r\nConnection: close\r\n\r\n") as (url, _):
        response = await HttpTarget(session, "POST", url, None).send_request(JSON_HEADERS, b"0" * 2**24)
    assert response.status == 413


@pytest.mark.parametrize(("method", "expected_count"), [("GET", 2), ("DELETE", 2), ("POST", 1)])
async def test_only_an_idempotent_request_is_retried_once_when_its_connection_closes(session, method, expected_count):
    heads = []

    async def close_without_response(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(close_without_response, "127.0.0.1", 0) as server:
        url = URL.build(scheme="http", host="127.0.0.1", port=server.sockets[0].getsockname()[1])
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await HttpTarget(session, method, url, None).send_request({}, None)
    assert len(heads) == expected_count
