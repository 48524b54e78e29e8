"""The web application: the API, the dashboard and the guest pages."""

from importlib.metadata import version
from urllib.parse import urlsplit

from fastapi import FastAPI
from fastapi.middleware import Middleware

from hubbub.accounts.service import ensure_first_admin
from hubbub.chats.change_poller import ChatChangePoller
from hubbub.core.errors import InvalidInputError
from hubbub.core.http import find_url_error
from hubbub.core.settings import Settings
from hubbub.db.database import Database
from hubbub.web import health
from hubbub.web.api.openapi import ERROR_RESPONSES, HubbubApp
from hubbub.web.api.router import API_ROUTERS
from hubbub.web.api.run_stream import RunPoller
from hubbub.web.guest import apps as guest_apps
from hubbub.web.guest import links as guest_links
from hubbub.web.http import cookies
from hubbub.web.http.errors import API_PREFIX, register_error_handlers
from hubbub.web.http.request_guard import RequestGuardMiddleware
from hubbub.web.http.response_headers import ResponseHeadersMiddleware
from hubbub.web.pages.router import render_error_page
from hubbub.web.pages.router import router as pages_router

_MIN_ADMIN_TOKEN_CHARS = 16


def create_app(database: Database, settings: Settings, *, host: str = "localhost") -> FastAPI:
    """Build the application on a migrated `database`. `host` is the host name that the server listens on."""
    _validate_settings(settings)
    with database.open_write_session() as session:
        ensure_first_admin(session)
    urls = (settings.public_url, settings.dashboard_url)
    hosts = {"localhost", host.lower(), *(urlsplit(url).hostname or "" for url in urls if url)}
    app = HubbubApp(
        title="Hubbub",
        version=version("hubbub"),
        summary="Test an MCP server with a swarm of simulated users.",
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        middleware=[Middleware(ResponseHeadersMiddleware), Middleware(RequestGuardMiddleware, hosts=hosts)],
    )
    app.state.database = database
    app.state.settings = settings
    app.state.render_error_page = render_error_page
    app.state.chat_poller = ChatChangePoller(database)
    app.state.run_poller = RunPoller(database)
    # The ASGI server replaces this, so that event streams end on shutdown.
    app.state.is_shutting_down = lambda: False
    register_error_handlers(app)
    for router in API_ROUTERS:
        app.include_router(router, prefix=API_PREFIX, responses=ERROR_RESPONSES)
    # guest_links ends with a catch-all route for /g/, so guest_apps must precede it.
    for router in (health.router, cookies.router, guest_apps.router, guest_links.router, pages_router):
        app.include_router(router, include_in_schema=False)
    return app


def _validate_settings(settings: Settings) -> None:
    if settings.admin_token and len(settings.admin_token.strip()) < _MIN_ADMIN_TOKEN_CHARS:
        raise InvalidInputError(
            f"HUBBUB_ADMIN_TOKEN must have at least {_MIN_ADMIN_TOKEN_CHARS} characters; try `openssl rand -hex 32`"
        )
    for name, url in (("HUBBUB_PUBLIC_URL", settings.public_url), ("HUBBUB_DASHBOARD_URL", settings.dashboard_url)):
        if url and (url_error := find_url_error(url)):
            raise InvalidInputError(f"{name}: {url_error}")
        if url and "".join(urlsplit(url)[2:]).strip("/"):
            raise InvalidInputError(f"{name} must have no path, since Hubbub is served at the root of its host")
