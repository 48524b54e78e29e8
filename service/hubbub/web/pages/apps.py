"""Routes that replay a recorded app, and relay the requests of an app that a playground call opened."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from hubbub import Json
from hubbub.apps.launch_config import build_launch_config
from hubbub.chats.suites import get_masked_suite
from hubbub.core.errors import NotFoundError
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.runs.catalogue import get_server_catalogue
from hubbub.runs.conversations import get_conversation
from hubbub.runs.jobs import get_job, start_job
from hubbub.runs.launch import load_runnable_suite
from hubbub.runs.traces import load_events
from hubbub.schemas.events import AppViewEvent, TraceEvent
from hubbub.schemas.job_payloads import AppRelayJobInput, AppRelayJobResult
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.runs import RunOverrides
from hubbub.schemas.trace import EventSelection
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.web.pages.context import ProjectPageDep
from hubbub.web.pages.conversations import EventSeqPath
from hubbub.web.pages.forms import validate_model
from hubbub.web.views.recorded_apps import list_app_exchanges

router = APIRouter(prefix="/p/{slug}/conversations/{conversation_id}/apps/{seq}")


class AppRelayRequest(BaseModel):
    entries: Annotated[list[Json], Field(min_length=1, max_length=100)]
    """The bridge messages since the previous request, followed by the request itself."""
    confirmed: bool = False


@router.get("")
def get_recorded_app(context: ProjectPageDep, conversation_id: str, seq: EventSeqPath) -> Json:
    with context.access.open_read_session() as (session, project):
        conversation = get_conversation(session, project.id, conversation_id)
        events, suite = load_events(session, conversation), get_masked_suite(session, conversation)
    open_event = _require_open_event(events[seq : seq + 1])
    return {
        "launch": build_launch_config(events, seq, select_profiles(suite)[open_event.client]),
        "exchanges": list_app_exchanges(events, seq),
    }


@router.post("")
def relay_app_request(context: ProjectPageDep, conversation_id: str, seq: EventSeqPath, body: AppRelayRequest) -> Json:
    """Start a relay job, or ask for confirmation first if the request calls a tool that may write."""
    with context.access.open_write_session() as (session, project):
        conversation = get_conversation(session, project.id, conversation_id)
        open_event = _require_open_event(load_events(session, conversation, EventSelection(seqs=frozenset({seq}))))
        suite = load_runnable_suite(
            session, project, validate_model(RunOverrides, {"clients": [open_event.client], "personas": []})
        )
        suite.server.identity = get_masked_suite(session, conversation).server.identity
        suite.server.writes, catalogue = "deny", get_server_catalogue(session, project.id)
        match body.entries[-1]:
            case {"message": {"method": "tools/call", "params": {"name": str(name)}}} if catalogue:
                server = apply_observed_writers(session, suite.server, project.id)
                if any(tool["name"] == name and not server.is_tool_read_only(tool) for tool in catalogue.tools):
                    if not body.confirmed:
                        return {"confirm": name}
                    suite.server.writes = [name]
        job_input = AppRelayJobInput(tool=open_event.tool, entries=body.entries)
        return {"job": start_job(session, project, suite, job_input).id}


@router.get("/{job_id}")
def get_app_response(context: ProjectPageDep, job_id: str) -> Json:
    with context.access.open_read_session() as (session, project):
        job = get_job(session, project.id, job_id)
    if job.kind != JobKind.APP_RELAY:
        raise NotFoundError(f"job {job_id} is not an app request")
    return {"ended": job.status == "ended", "response": AppRelayJobResult.model_validate(job.result or {}).response}


def _require_open_event(events: list[TraceEvent]) -> AppViewEvent:
    match events:
        case [AppViewEvent(is_open_event=True) as open_event]:
            return open_event
    raise NotFoundError("the requested event did not open an app")
