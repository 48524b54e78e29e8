"""The caller and project of a page request."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from hubbub import Json
from hubbub.core.settings import Settings
from hubbub.projects.service import list_projects
from hubbub.schemas.accounts import Caller
from hubbub.schemas.pagination import PageRequest
from hubbub.web.http.app_state import get_database
from hubbub.web.http.cookies import compute_csrf_token
from hubbub.web.http.dependencies import CallerDep, ProjectAccess, ProjectAccessDep, SettingsDep
from hubbub.web.views.templates import render_template
from hubbub.web.views.urls import ProjectUrls


def render_public_page(request: Request, template: str, /, status: int = 200, **variables: Any) -> Response:
    """Render a page that requires no sign-in."""
    theme = request.cookies.get("hubbub_theme")
    current_url = f"{request.url.path}?{request.url.query}".rstrip("?")
    defaults = {
        "theme": theme if theme in ("light", "dark") else "system",
        "current_url": current_url,
        "csrf_token": compute_csrf_token(request),
    }
    return HTMLResponse(render_template(template, **defaults | variables).encode(errors="replace"), status)


def redirect_to(url: str) -> Response:
    return RedirectResponse(url, 303)


@dataclass
class PageContext:
    request: Request
    caller: Caller
    settings: Settings

    def render_page(self, template: str, /, **variables: Any) -> Response:
        """Render a page with the sidebar. With `is_live=True`, the page polls for changes."""
        with get_database(self.request).open_read_session() as session:
            projects = list_projects(session, self.caller, PageRequest(limit=100)).items
        defaults: Json = {"current_user": self.caller, "projects": projects, "project": None}
        return render_public_page(self.request, template, **defaults | variables)


@dataclass
class ProjectPageContext(PageContext):
    access: ProjectAccess
    urls: ProjectUrls

    def render_page(self, template: str, /, **variables: Any) -> Response:
        defaults = {"project": self.access.project, "urls": self.urls, "is_editor": self.access.role == "editor"}
        return super().render_page(template, **defaults | variables)


async def _get_page_context(request: Request, caller: CallerDep, settings: SettingsDep) -> PageContext:
    return PageContext(request, caller, settings)


async def _get_project_page_context(
    request: Request, access: ProjectAccessDep, settings: SettingsDep
) -> ProjectPageContext:
    return ProjectPageContext(request, access.caller, settings, access, ProjectUrls(access.project.slug))


PageContextDep = Annotated[PageContext, Depends(_get_page_context)]
ProjectPageDep = Annotated[ProjectPageContext, Depends(_get_project_page_context)]
"""For a path with `{slug}`."""
