import datetime
import socket
import ssl

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hubbub.schemas.events import FaultEvent
from hubbub.schemas.suite.server import Server
from tests.workers.mcp_client.servers import (
    call_tool,
    create_call_handler,
    handle_mcp_request,
    serve_handler,
    start_event_stream,
)

SESSION_HEADERS = {"mcp-session-id": "one"}


@pytest.mark.parametrize(
    ("response", "cause", "advice"),
    [
        ({"status": 404}, "wrong-path", "/mcp or /sse"),
        ({"status": 200, "text": "<html>", "content_type": "text/html"}, "wrong-path", "text/html"),
        ({"status": 302, "headers": {"location": "/login"}}, "wrong-path", "/login"),
        ({"status": 307, "headers": {"location": "/mcp"}}, "http-error", "loop"),
        ({"status": 401}, "login-required", "--header"),
        ({"status": 401, "headers": {"www-authenticate": 'Bearer resource_metadata="/x"'}}, "login-required", "login"),
        ({"status": 502, "text": "upstream is down"}, "http-error", "upstream is down"),
        ({"text": "{", "content_type": "application/json"}, "malformed", "not valid JSON"),
    ],
)
async def test_a_failed_connection_names_its_cause(connector, response, cause, advice):
    async def handle(request):
        return web.Response(**response)

    async with serve_handler(handle) as url:
        fault = await connector.expect_fault(Server(url=f"{url}?key=private"))
    assert fault.cause == cause
    assert advice in fault.detail
    assert "private" not in fault.detail


async def test_a_closed_port_is_unreachable(connector):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fault = await connector.expect_fault(Server(url=f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"))
    assert fault.cause == "unreachable"
    assert "its port" in fault.detail


def create_self_signed_context(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


async def test_tls_failures_name_their_cause(connector, tmp_path):
    async with (
        serve_handler(handle_mcp_request, ssl=create_self_signed_context(tmp_path / "cert.pem")) as secure,
        serve_handler(handle_mcp_request) as plain,
    ):
        untrusted = await connector.expect_fault(Server(url=secure))
        not_tls = await connector.expect_fault(Server(url=plain.replace("http:", "https:")))
    assert (untrusted.cause, not_tls.cause) == ("tls", "tls")
    assert "SSL_CERT_FILE" in untrusted.detail
    assert "use http://" in not_tls.detail


async def test_headers_are_sent_and_cookies_are_not(connector):
    async with serve_handler(
        lambda request: handle_mcp_request(request, **SESSION_HEADERS, **{"set-cookie": "who=first"})
    ) as url:
        server = Server(url=url.replace("127.0.0.1", "localhost"), headers={"X-Team": "blue"})
        async with connector(server) as connection:
            headers = (await call_tool(connection, "headers")).result
    assert (headers["x-team"], headers["mcp-session-id"], headers["mcp-protocol-version"]) == (
        "blue",
        "one",
        "2025-11-25",
    )
    assert "cookie" not in headers


async def test_the_environment_s_proxy_is_used(connector, monkeypatch):
    async with serve_handler(handle_mcp_request) as proxy:
        monkeypatch.setenv("http_proxy", proxy.removesuffix("/mcp"))
        monkeypatch.setenv("no_proxy", "elsewhere.test")
        async with connector(Server(url="http://mcp.test/mcp")) as connection:
            assert (await call_tool(connection, "headers")).result["host"] == "mcp.test"


async def test_a_redirect_is_followed_within_the_origin_only(connector):
    received_requests = []

    async def handle_other_origin(request):
        received_requests.append(request)
        return await handle_mcp_request(request)

    async def handle(request):
        if request.path == "/mcp/":
            return await handle_mcp_request(request)
        return web.Response(status=307, headers={"location": request.query.get("to", "/mcp/")})

    async with serve_handler(handle) as url, serve_handler(handle_other_origin) as other:
        async with connector(Server(url=url)) as connection:
            assert connection.is_alive
        fault = await connector.expect_fault(Server(url=f"{url}?to={other}", headers={"X-Key": "private"}))
    assert other in fault.detail
    assert not received_requests


async def test_an_sse_endpoint_on_another_origin_is_refused(connector):
    async def handle(request):
        if request.method == "POST":
            return web.Response(status=405)
        return web.Response(text=f"event: endpoint\ndata: {other}\n\n", content_type="text/event-stream")

    async with serve_handler(handle) as url, serve_handler(handle_mcp_request) as other:
        assert (await connector.expect_fault(Server(url=url))).cause == "address-refused"


@pytest.mark.parametrize(("changes", "status"), [([], 404), (["dead-connection-gets-400"], 400)])
async def test_probing_an_ended_session_returns_its_status(connector, store_server, changes, status):
    async with connector(store_server.start_http_server(*changes)) as connection:
        assert await connection.probe_ended_session() == status
    assert not connector.get_events(FaultEvent)


async def drop_connection(request, request_id):
    request.transport.abort()
    return web.Response()


async def end_stream_early(request, request_id):
    return await start_event_stream(request)


async def reply_with_wrong_id(request, request_id):
    return web.json_response({"jsonrpc": "2.0", "id": 99, "result": {}})


async def reply_with_404(request, request_id):
    return web.Response(status=404)


def create_endless_handler(content_type, chunk):
    async def handle(request, request_id):
        response = web.StreamResponse(headers={"content-type": content_type})
        await response.prepare(request)
        while True:
            await response.write(chunk * 1000)

    return handle


@pytest.mark.parametrize(
    ("handler", "cause", "alive"),
    [
        (drop_connection, "unreachable", True),
        (end_stream_early, "unreachable", True),
        (reply_with_wrong_id, "malformed", True),
        (reply_with_404, "http-error", True),
        (create_endless_handler("application/json", b" " * 1000), "too-large", True),
        (create_endless_handler("text/event-stream", b"x" * 1000), "too-large", True),
        (create_endless_handler("text/event-stream", b":" * 1000 + b"\n"), "flood", True),
        (
            create_endless_handler(
                "text/event-stream", b'data: {"jsonrpc":"2.0","method":"notifications/message"}\n\n'
            ),
            "flood",
            False,
        ),
    ],
)
async def test_a_call_that_fails_is_a_fault_and_is_not_sent_again(connector, handler, cause, alive):
    calls = []

    async def record_call(request, request_id):
        calls.append(request_id)
        return await handler(request, request_id)

    async with create_call_handler(record_call, **SESSION_HEADERS) as url, connector(Server(url=url)) as connection:
        call = await call_tool(connection, "any")
        assert (call.error["cause"], connection.is_alive, len(calls)) == (cause, alive, 1)


async def test_an_error_without_an_id_answers_the_request_that_got_it(connector):
    error = {"code": -32600, "message": "Bad request"}

    async def handle(request, request_id):
        return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=400)

    async with create_call_handler(handle) as url, connector(Server(url=url)) as connection:
        assert (await call_tool(connection, "any")).error == error


async def test_a_stream_that_the_server_closes_is_resumed(connector):
    async def handle(request):
        if request.headers.get("last-event-id") == "7":
            text = 'data: {"jsonrpc":"2.0","id":2,"result":{"late":true}}\n\n'
        elif b"tools/call" in await request.read():
            text = "id: 7\nretry: 1\ndata:\n\n"
        else:
            return await handle_mcp_request(request)
        return web.Response(text=text, content_type="text/event-stream")

    async with serve_handler(handle) as url, connector(Server(url=url)) as connection:
        assert (await call_tool(connection, "any")).result == {"late": True}
