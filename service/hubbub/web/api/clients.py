"""API routes for client profiles."""

from fastapi import APIRouter

from hubbub.projects.service import get_masked_options
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.suite_files.clients.registry import load_profiles
from hubbub.web.http.dependencies import ProjectAccessDep

router = APIRouter(tags=["clients"])


@router.get("/clients")
def list_clients() -> list[ClientProfile]:
    """List the built-in profiles, with the evidence for each fact."""
    return list(load_profiles().values())


@router.get("/projects/{slug}/clients")
def list_project_clients(access: ProjectAccessDep) -> list[ClientProfile]:
    """List the built-in profiles and the project's custom profiles."""
    with access.open_read_session() as (session, project):
        return list(load_profiles(get_masked_options(session, project).profiles).values())
