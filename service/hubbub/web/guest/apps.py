"""Serves the scripts and the sandbox page of the MCP Apps host."""

from fastapi import APIRouter, Request, Response

from hubbub.apps.assets import APP_ASSETS_URL_PREFIX, get_app_asset

router = APIRouter(prefix=APP_ASSETS_URL_PREFIX)


@router.get("/{name}")
async def get_bridge_asset(request: Request, name: str) -> Response:
    body, headers = get_app_asset(name, request.url.query)
    return Response(body, headers=headers)
