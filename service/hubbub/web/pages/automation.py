"""The settings page for a project's schedule and notification URLs."""

from collections.abc import Callable

from fastapi import APIRouter, Response

from hubbub import Json
from hubbub.planning.schedules import get_schedule_status
from hubbub.projects.service import get_masked_options
from hubbub.projects.updates import update_options
from hubbub.schemas.base import StrictModel
from hubbub.schemas.suite.automation import NotificationUrl
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, validate_model

router = APIRouter(prefix="/p/{slug}/settings/automation")


class _NewUrl(StrictModel):
    url: NotificationUrl


@router.get("")
def show_automation(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        return context.render_page(
            "settings/automation.html",
            schedule_status=get_schedule_status(project),
            targets=get_masked_options(session, project).notify,
        )


@router.post("/schedule")
def save_schedule(context: ProjectPageDep, form: FormDep) -> Response:
    return _update_options(context, lambda _: {"schedule": form.get_text("schedule") or None})


@router.post("/notify")
def add_notification_url(context: ProjectPageDep, form: FormDep) -> Response:
    url = validate_model(_NewUrl, {"url": form.get_text("url")}).url
    return _update_options(context, lambda options: {"notify": [*options.notify, url]})


@router.post("/notify/delete")
def delete_notification_url(context: ProjectPageDep, form: FormDep) -> Response:
    target = form.get_text("target")
    return _update_options(context, lambda options: {"notify": [url for url in options.notify if url != target]})


def _update_options(context: ProjectPageDep, build_changes: Callable[[SuiteOptions], Json]) -> Response:
    with context.access.open_write_session() as (session, project):
        options = get_masked_options(session, project)
        update_options(session, project, validate_model(SuiteOptions, options.model_dump() | build_changes(options)))
    return redirect_to(context.urls.build_project_url("/settings/automation"))
