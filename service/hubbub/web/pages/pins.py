"""The pages that pin a finding or a conversation as a check, and that list and remove such checks."""

from fastapi import APIRouter, Response

from hubbub.core.errors import ConflictError
from hubbub.db.pagination import paginate_list
from hubbub.pins import stored
from hubbub.pins.prompts import ExpectedCallsRequiredError
from hubbub.pins.service import draft_pin, list_write_tools, save_pin
from hubbub.pins.suite_file import format_pin_yaml
from hubbub.projects.service import get_masked_options
from hubbub.runs.catalogue import get_server_catalogue
from hubbub.schemas.pagination import PageRequest
from hubbub.schemas.pins import Pin, PinCreate
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, validate_model

router = APIRouter(prefix="/p/{slug}/pins")


@router.get("")
def show_pins(context: ProjectPageDep, cursor: str | None = None) -> Response:
    with context.access.open_read_session() as (session, project):
        page = paginate_list(stored.list_pins(session, project), PageRequest(cursor=cursor), lambda pin: pin.key)
    return context.render_page("pins/list.html", page=page, cursor=cursor, format_pin_yaml=format_pin_yaml)


@router.post("/{key}/remove")
def remove_pin(context: ProjectPageDep, key: str) -> Response:
    with context.access.open_write_session() as (session, project):
        stored.remove_pin(session, project, key)
    return redirect_to(context.urls.build_project_url("/pins"))


@router.get("/{source}")
def show_pin_draft(context: ProjectPageDep, source: str, call: str = "") -> Response:
    pin, draft_error = Pin(), None
    with context.access.open_read_session() as (session, project):
        try:
            pin = draft_pin(session, project, _parse_pin_request(source, call, allow_writes=True))
        except ConflictError as error:
            draft_error = error
        options, catalogue = get_masked_options(session, project), get_server_catalogue(session, project.id)
        return context.render_page(
            "pins/draft.html",
            source=source,
            call=call,
            pin=pin,
            pin_yaml=format_pin_yaml(pin),
            error=draft_error,
            can_select_call=bool(pin.prompts) or isinstance(draft_error, ExpectedCallsRequiredError),
            tools=[tool["name"] for tool in catalogue.tools[:500]] if catalogue else [],
            write_tools=list_write_tools(session, project, pin),
            is_pinned=not draft_error
            and not pin.exclude_existing(Pin(calls=options.calls, prompts=options.prompts)).to_suite_entries(),
            min_prompt_pass_rate=options.gate.prompts,
        )


@router.post("/{source}")
def create_pin(context: ProjectPageDep, source: str, form: FormDep) -> Response:
    pin_request = _parse_pin_request(source, form.get_text("call"), allow_writes=bool(form.get_text("allow_writes")))
    with context.access.open_write_session() as (session, project):
        save_pin(session, project, draft_pin(session, project, pin_request))
    return redirect_to(context.urls.build_project_url(f"/pins/{source}", call=form.get_text("call")))


def _parse_pin_request(source: str, call: str, *, allow_writes: bool) -> PinCreate:
    """Build the request. `call` is empty for the suggested calls, `none` for no call, or `tool:NAME`."""
    calls = None if not call else [] if call == "none" else [call.removeprefix("tool:")]
    return validate_model(PinCreate, {"source": source, "calls": calls, "allow_writes": allow_writes})
