"""The routers of the dashboard, its static assets and its error page."""

from pathlib import PurePath

from fastapi import APIRouter, Request, Response

from hubbub.core.errors import HubbubError, NotFoundError
from hubbub.web.pages import (
    account,
    apps,
    automation,
    comparison,
    conversations,
    findings,
    fixes,
    hooks,
    identities,
    launch,
    links,
    onboarding,
    other_servers,
    personas,
    pins,
    playground,
    playground_chat,
    projects,
    runs,
    settings,
    side_by_side,
    sign_in,
)
from hubbub.web.pages.context import render_public_page
from hubbub.web.views import assets

PAGE_ROUTERS = (
    account.router,
    apps.router,
    automation.router,
    comparison.router,
    conversations.router,
    findings.router,
    fixes.router,
    identities.router,
    hooks.router,
    launch.router,
    links.router,
    onboarding.router,
    other_servers.router,
    personas.router,
    pins.router,
    playground.router,
    playground_chat.router,
    projects.router,
    runs.router,
    settings.router,
    side_by_side.router,
    sign_in.router,
)

router = APIRouter(include_in_schema=False)
for page_router in PAGE_ROUTERS:
    router.include_router(page_router)


@router.get("/static/{version}/{name}")
async def get_asset(version: str, name: str) -> Response:
    if name not in assets.load_assets():
        raise NotFoundError(f"static asset '{name}' not found")
    headers = {"cache-control": "max-age=31536000, immutable"} if version == assets.compute_assets_version() else None
    return Response(assets.load_assets()[name], media_type=assets.MEDIA_TYPES[PurePath(name).suffix], headers=headers)


def render_error_page(request: Request, error: HubbubError) -> Response:
    return render_public_page(request, "auth/error.html", status=error.status, error=error)
