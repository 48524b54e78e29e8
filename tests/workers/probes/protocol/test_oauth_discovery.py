"""OAuth discovery without a login. The authorization server is a mock on its own loopback port."""

from types import SimpleNamespace

import pytest
from aiohttp import web
from yarl import URL

from hubbub.schemas.events import FaultEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.mcp_client import AddressGuard, NetworkContext
from hubbub_workers.probes.protocol.oauth_discovery import probe_oauth_discovery
from tests.workers.mcp_client.servers import serve_handler

METADATA_PATH = "/.well-known/oauth-protected-resource/mcp"


@pytest.fixture
async def oauth(museum):
    """Protects `museum`. A test edits `resource_metadata` and `issuer_metadata`."""
    state = SimpleNamespace(requests=[], issuer_status=200)

    async def handle_issuer_request(request):
        state.requests.append(request)
        is_found = request.path == "/tenant/.well-known/openid-configuration"
        return web.json_response(state.issuer_metadata, status=state.issuer_status if is_found else 404)

    def require_token(request, _):
        if request.path == METADATA_PATH and state.resource_metadata:
            return web.json_response(state.resource_metadata)
        if request.path != "/mcp":
            return web.Response(status=404)
        if "authorization" not in request.headers:
            return web.Response(status=401, headers={"www-authenticate": state.challenge})
        return None

    async with serve_handler(handle_issuer_request) as url:
        issuer = str(URL(url).with_path("/tenant"))
        state.challenge = f'Bearer resource_metadata="{URL(museum.url).with_path(METADATA_PATH)}"'
        state.resource_metadata = {"resource": museum.url, "authorization_servers": [issuer]}
        state.issuer_metadata = {
            "issuer": issuer,
            "code_challenge_methods_supported": ["S256"],
            **{f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token", "registration")},
        }
        museum.intercept_request = require_token
        yield state


async def test_sound_metadata_gives_no_finding_and_the_issuer_gets_no_credential(museum, oauth):
    assert await museum.find_problems(headers={"Authorization": "Bearer museum-test-token"}) == set()
    assert museum.get_note_data("oauth-metadata")[0]["issuer_metadata"]["issuer"] == oauth.issuer_metadata["issuer"]
    assert {(each.method, each.headers.get("authorization")) for each in oauth.requests} == {("GET", None)}


@pytest.mark.parametrize(
    ("field", "value", "key", "severity"),
    [
        ("resource", "http://127.0.0.1:1/mcp", "resource", "error"),
        ("resource", "https://museum.invalid/mcp", "resource", "warning"),
        ("authorization_servers", [], "authorization-servers", "error"),
        ("issuer", "https://other.invalid", "issuer", "warning"),
        ("token_endpoint", "/token", "endpoints", "error"),
        ("code_challenge_methods_supported", ["plain"], "pkce", "error"),
        ("code_challenge_methods_supported", None, "pkce", "warning"),
        ("registration_endpoint", None, "registration", "warning"),
    ],
)
async def test_one_wrong_field_gives_one_finding(museum, oauth, field, value, key, severity):
    (oauth.resource_metadata if field in oauth.resource_metadata else oauth.issuer_metadata)[field] = value
    assert await museum.find_problems() == {("auth-misconfigured", key, severity)}


async def test_missing_metadata_is_a_finding_but_an_outage_is_not(museum, oauth):
    oauth.issuer_status = 503
    assert await museum.find_problems() == set()
    assert [each.key for each in museum.recorder.get_detections("untested")] == ["oauth"]
    oauth.issuer_status = 404
    assert await museum.find_problems() == {("auth-misconfigured", "issuer-metadata", "error")}
    oauth.resource_metadata = None
    assert await museum.find_problems() == {("auth-misconfigured", "resource-metadata", "error")}


async def test_a_server_that_takes_an_api_key_is_not_evaluated(museum, oauth):
    oauth.challenge, oauth.resource_metadata = "Bearer", None
    assert await museum.find_problems() == set()


async def test_a_preregistered_client_needs_no_registration(museum, oauth):
    del oauth.issuer_metadata["registration_endpoint"]
    assert await museum.find_problems(oauth={"client_id": "museum-kiosk"}) == set()


async def test_metadata_documents_alone_affect_only_clients_that_register_dynamically(museum, oauth):
    oauth.issuer_metadata |= {"registration_endpoint": None, "client_id_metadata_document_supported": True}
    await museum.find_problems(["chatgpt", "cursor"])
    assert museum.recorder.get_affected_clients("auth-misconfigured") == {"cursor"}


async def test_the_address_guard_covers_the_issuer(museum, oauth):
    trace = Trace()
    trace.add_event(FaultEvent(cause="login-required", detail=""))
    async with NetworkContext(guard=AddressGuard(URL(museum.url).authority)) as network:
        await probe_oauth_discovery(Server(url=museum.url), load_profiles()["spec"], network, trace)
    assert oauth.requests == []
    assert "its address is not allowed" in trace.events[-1].text
