"""Route dependencies: the database, the settings, the caller, and the caller's access to the project in the path.

A route opens and commits its transaction itself, in one `with`. A dependency that yielded a session would hold
SQLite's write lock while the route waited for a thread, and blocked writers may occupy all threads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request

from hubbub.accounts.members import get_project_role
from hubbub.core.errors import ForbiddenError, NotFoundError
from hubbub.core.settings import Settings
from hubbub.db.database import Database, Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.projects.service import find_project
from hubbub.schemas.accounts import Caller, ProjectRole
from hubbub.schemas.pagination import PageRequest
from hubbub.web.http.app_state import get_database, get_settings
from hubbub.web.http.cookies import SAFE_METHODS, require_session_caller


# Dependencies without I/O are coroutines, since FastAPI would run a plain function in its thread pool.
async def _get_database(request: Request) -> Database:
    return get_database(request)


async def _get_settings(request: Request) -> Settings:
    return get_settings(request)


async def _get_caller(request: Request) -> Caller:
    """Return the caller that RequestGuardMiddleware authenticated by bearer token, or else the session cookie's."""
    return getattr(request.state, "token_caller", None) or await require_session_caller(request)


async def _get_public_url(request: Request) -> str:
    return (get_settings(request).public_url or await _get_dashboard_url(request)).rstrip("/")


async def _get_dashboard_url(request: Request) -> str:
    return (get_settings(request).dashboard_url or str(request.base_url)).rstrip("/")


DatabaseDep = Annotated[Database, Depends(_get_database)]
SettingsDep = Annotated[Settings, Depends(_get_settings)]
CallerDep = Annotated[Caller, Depends(_get_caller)]
PublicUrlDep = Annotated[str, Depends(_get_public_url)]
"""The base URL of links. It may be a proxy that publishes only the guest routes."""
DashboardUrlDep = Annotated[str, Depends(_get_dashboard_url)]
PageQuery = Annotated[PageRequest, Query()]


@dataclass
class ProjectAccess:
    database: Database
    caller: Caller
    role: ProjectRole
    project: ProjectRow
    """As loaded at the start of the request. To modify it, use the row that `open_write_session` yields."""

    @contextmanager
    def open_read_session(self) -> Iterator[tuple[Session, ProjectRow]]:
        with self.database.open_read_session() as session:
            yield session, self.project

    @contextmanager
    def open_write_session(self) -> Iterator[tuple[Session, ProjectRow]]:
        """Open a transaction that locks the project's row, which serialises edits, launches and deletions."""
        self.require_editor()
        with self.database.open_write_session() as session:
            project = session.get(ProjectRow, self.project.id, with_for_update={"key_share": True})
            if project is None:
                raise NotFoundError(f"project '{self.project.slug}' not found")
            yield session, project

    def require_editor(self) -> None:
        if self.role != "editor":
            raise ForbiddenError(f"changing project '{self.project.slug}' requires the editor role")


def _get_project_access(slug: str, request: Request, database: DatabaseDep, caller: CallerDep) -> ProjectAccess:
    with database.open_read_session() as session:
        project = find_project(session, slug)
        role = get_project_role(session, caller, project.id) if project else None
    if project is None or role is None:
        raise NotFoundError(f"project '{slug}' not found")
    access = ProjectAccess(database, caller, role, project)
    if request.method not in SAFE_METHODS:
        access.require_editor()
    return access


ProjectAccessDep = Annotated[ProjectAccess, Depends(_get_project_access)]
"""For a path with `{slug}`. Non-members get 404, and viewers get 403 for any unsafe method."""
