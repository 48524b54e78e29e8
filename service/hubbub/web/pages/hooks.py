"""The settings page that lists, adds and deletes a project's hooks."""

from fastapi import APIRouter, Response

from hubbub.core.errors import InvalidInputError
from hubbub.projects.revisions import check_revision, get_revision
from hubbub.projects.service import get_masked_options
from hubbub.projects.updates import update_options
from hubbub.schemas.suite.hooks import HOOK_STAGES, Hook, HookStage
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, SubmittedForm, validate_model

router = APIRouter(prefix="/p/{slug}/settings/hooks")


@router.get("")
def show_hooks(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        return context.render_page(
            "settings/hooks.html",
            hooks=get_masked_options(session, project).hooks,
            revision=get_revision(session, project, "options"),
        )


@router.post("")
def add_hook(context: ProjectPageDep, form: FormDep) -> Response:
    values = form.get_non_empty_fields("url", "timeout", "shared") | {"headers": form.get_pairs("headers", ":")}
    with context.access.open_write_session() as (session, project):
        options = get_masked_options(session, project)
        options.hooks.get_stage(_parse_stage(form)).append(validate_model(Hook, values))
        update_options(session, project, validate_model(SuiteOptions, options.model_dump()))
    return redirect_to(context.urls.build_project_url("/settings/hooks"))


@router.post("/delete")
def delete_hook(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "options", form.get_text("revision"))
        options = get_masked_options(session, project)
        hooks = options.hooks.get_stage(_parse_stage(form))
        if (index := form.get_text("index")) not in map(str, range(len(hooks))):
            raise InvalidInputError(f"hook index {index!r} not found")
        del hooks[int(index)]
        update_options(session, project, options)
    return redirect_to(context.urls.build_project_url("/settings/hooks"))


def _parse_stage(form: SubmittedForm) -> HookStage:
    for stage in HOOK_STAGES:
        if stage == form.get_text("stage"):
            return stage
    raise InvalidInputError(f"stage must be one of {', '.join(HOOK_STAGES)}")
