"""The pages that list conversations and show one with its trace."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from hubbub.core.errors import NotFoundError
from hubbub.core.json_codec import encode_json
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import list_conversation_findings, list_project_findings
from hubbub.projects.personas import list_accepted_persona_names
from hubbub.reports.conversations import count_conversations, list_conversations
from hubbub.runs.catalogue import get_server_catalogue
from hubbub.runs.conversations import get_conversation, load_run_labels, load_wordings
from hubbub.runs.service import list_runs
from hubbub.runs.traces import load_event, load_events
from hubbub.schemas.conversations import ConversationFilter
from hubbub.schemas.runs import RunFilter
from hubbub.suite_files.clients.registry import load_native_profiles, load_profiles
from hubbub.web.pages.context import ProjectPageDep
from hubbub.web.pages.forms import validate_model
from hubbub.web.views.timeline import build_timeline
from hubbub.web.views.transcript import Transcript

router = APIRouter(prefix="/p/{slug}/conversations")
PAGE_SIZE = 30
EventSeqPath = Annotated[int, Path(ge=0, lt=2**31)]


@router.get("")
def show_conversations(context: ProjectPageDep, request: Request) -> Response:
    query_values = {name: value for name, value in request.query_params.items() if value}
    conversation_filter = validate_model(ConversationFilter, query_values | {"limit": PAGE_SIZE})
    with context.access.open_read_session() as (session, project):
        catalogue = get_server_catalogue(session, project.id)
        runs = list_runs(session, project.id, RunFilter(kind="run", limit=30)).items
        page = list_conversations(session, project.id, conversation_filter)
        return context.render_page(
            "conversations/list.html",
            page=page,
            total_count=count_conversations(session, project.id, conversation_filter),
            run_labels=load_run_labels(session, page.items),
            conversation_filter=conversation_filter,
            filters=conversation_filter.model_dump(exclude_defaults=True, exclude={"cursor", "limit"}),
            runs=[(run.number, f"Run {run.number}") for run in runs],
            clients=[*load_profiles(project.options.get("profiles", ())), *load_native_profiles()],
            personas=list_accepted_persona_names(session, project.id, limit=200),
            tools=[tool["name"] for tool in catalogue.tools[:500]] if catalogue else [],
            findings=[finding for finding in list_project_findings(session, project) if finding.affected.count][:100],
        )


@router.get("/{conversation_id}")
def show_conversation(context: ProjectPageDep, conversation_id: str) -> Response:
    return _render_conversation_page(context, conversation_id, None)


@router.get("/{conversation_id}/events/{seq}")
def show_event(context: ProjectPageDep, conversation_id: str, seq: EventSeqPath) -> Response:
    return _render_conversation_page(context, conversation_id, seq)


@router.get("/{conversation_id}/events/{seq}/raw")
def get_raw_event(context: ProjectPageDep, conversation_id: str, seq: EventSeqPath) -> Response:
    with context.access.open_read_session() as (session, project):
        event = load_event(session, get_conversation(session, project.id, conversation_id), seq)
    if event is None:
        raise NotFoundError(f"event {seq} not found in conversation {conversation_id}")
    return Response(encode_json(event), media_type="application/json")


def _render_conversation_page(context: ProjectPageDep, conversation_id: str, seq: int | None) -> Response:
    with context.access.open_read_session() as (session, project):
        conversation = get_conversation(session, project.id, conversation_id)
        events = load_events(session, conversation)
        if seq is not None and seq >= len(events):
            raise NotFoundError(f"event {seq} not found in conversation {conversation_id}")
        return context.render_page(
            "conversations/detail.html",
            conversation=conversation,
            run=session.get_one(RunRow, conversation.run_id),
            transcript=Transcript(conversation.id, events),
            timeline=build_timeline(events, seq or 0),
            selected_seq=seq,
            wording=load_wordings(session, [conversation]).get(conversation.id),
            finding_references=list_conversation_findings(session, conversation),
            is_live=conversation.status != "ended",
        )
