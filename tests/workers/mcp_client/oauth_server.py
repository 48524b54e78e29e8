"""An MCP server behind OAuth, and its authorization server on another port."""

import base64
import hashlib
import secrets
from contextlib import asynccontextmanager

from aiohttp import web
from yarl import URL

from tests.workers.mcp_client.servers import handle_mcp_request, serve_handler

CLIENT_SECRET = "robot-secret-0123456789"


class FakeAuthorizationServer:
    """Approves every authorization request, and issues single-use refresh tokens."""

    def __init__(self):
        self.url = self.issuer = ""
        self.access, self.refresh, self.codes = set(), set(), {}
        self.grants, self.paths = [], []

    async def handle_resource_request(self, request):
        if request.path.startswith("/.well-known/oauth-protected-resource"):
            return web.json_response({"resource": self.url, "authorization_servers": [self.issuer]})
        if request.headers.get("authorization", "").removeprefix("Bearer ") in self.access:
            return await handle_mcp_request(request)
        metadata = URL(self.url).with_path("/.well-known/oauth-protected-resource")
        return web.Response(status=401, headers={"www-authenticate": f'Bearer resource_metadata="{metadata}"'})

    async def handle_request(self, request):
        self.paths.append(request.path)
        if request.path == "/register":
            return web.json_response({**await request.json(), "client_id": "made"}, status=201)
        if request.path == "/authorize":
            self.codes[code := secrets.token_hex()] = request.query["code_challenge"]
            callback_url = URL(request.query["redirect_uri"]).with_query(code=code, state=request.query["state"])
            return web.Response(status=302, headers={"location": str(callback_url)})
        if request.path == "/token":
            return self._issue_token({**await request.post(), **request.headers})
        endpoints = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "registration_endpoint": "register",
        }
        metadata = {name: f"{self.issuer}/{path}" for name, path in endpoints.items()}
        return web.json_response({**metadata, "issuer": self.issuer, "code_challenge_methods_supported": ["S256"]})

    def _issue_token(self, form):
        self.grants.append(form["grant_type"])
        if not self._is_grant_valid(form):
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.refresh.discard(form.get("refresh_token"))
        self.access.add(access := secrets.token_hex())
        self.refresh.add(refresh := secrets.token_hex())
        return web.json_response({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})

    def _is_grant_valid(self, form):
        if form["grant_type"] == "client_credentials":
            return form.get("Authorization") == "Basic " + base64.b64encode(f"robot:{CLIENT_SECRET}".encode()).decode()
        if form["grant_type"] == "refresh_token":
            return form["refresh_token"] in self.refresh
        digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        return self.codes.pop(form["code"]) == digest.decode().rstrip("=")


@asynccontextmanager
async def run_protected_server():
    auth_server = FakeAuthorizationServer()
    async with (
        serve_handler(auth_server.handle_resource_request) as auth_server.url,
        serve_handler(auth_server.handle_request) as issuer,
    ):
        auth_server.issuer = issuer.removesuffix("/mcp")
        yield auth_server
