"""Liveness, readiness and metrics endpoints."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from hubbub.db.health import check_connection
from hubbub.web.http.dependencies import DatabaseDep
from hubbub.web.http.metrics import render_metrics

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
async def check_liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def check_readiness(database: DatabaseDep) -> dict[str, str]:
    """Check the database. Redis is not checked: it only wakes workers sooner, and no work is lost without it."""
    check_connection(database)
    return {"status": "ok"}


@router.get("/metrics")
def get_metrics(database: DatabaseDep) -> Response:
    return Response(render_metrics(database), media_type=CONTENT_TYPE_PLAIN_0_0_4)
