"""The playground's manual tool calls. A worker makes each call, as a job."""

import json

from fastapi import APIRouter, Response

from hubbub import Json
from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.core.json_codec import parse_json_field
from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.projects.service import get_masked_options
from hubbub.runs.catalogue import get_server_catalogue
from hubbub.runs.conversations import iter_run_conversations
from hubbub.runs.jobs import get_job, start_job
from hubbub.runs.launch import load_runnable_suite
from hubbub.runs.service import request_run_stop
from hubbub.schemas.job_payloads import ManualCallJobInput
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.runs import RunOverrides
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import load_profiles, select_profiles
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, SubmittedForm, validate_model
from hubbub.web.views.evidence import TranscriptLoader
from hubbub.web.views.timeline import build_timeline
from hubbub.web.views.tool_form import build_tool_form_fields, can_fields_represent

router = APIRouter(prefix="/p/{slug}/playground")


@router.get("")
def show_playground(
    context: ProjectPageDep, tool: str = "", client: str = "", identity: str = "", job: str = ""
) -> Response:
    with context.access.open_read_session() as (session, project):
        tools, options = _get_tools_by_name(session, project.id), get_masked_options(session, project)
        call_job = _get_call_job(session, project.id, job) if job else None
        selected_tool = tools.get(tool) or next(iter(tools.values()), None)
        return context.render_page(
            "playground/call.html",
            tools=list(tools),
            tool=selected_tool,
            **_build_form_context(selected_tool or {}, call_job),
            may_write=bool(
                selected_tool
                and not apply_observed_writers(
                    session, Server.model_validate(project.server), project.id
                ).is_tool_read_only(selected_tool)
            ),
            profiles=load_profiles(options.profiles),
            client=client or next(iter(select_profiles(options))),
            identities=options.identities,
            identity=identity,
            job=call_job,
            **_build_result_context(session, call_job),
            is_live=bool(call_job and call_job.status != "ended"),
        )


@router.post("")
def call_tool(context: ProjectPageDep, form: FormDep) -> Response:
    name, client, identity = form.get_raw_value("tool"), form.get_text("client"), form.get_text("identity") or None
    with context.access.open_write_session() as (session, project):
        if (tool := _get_tools_by_name(session, project.id).get(name)) is None:
            raise NotFoundError(f"tool '{name}' not found on the server; run a check to refresh the tool list")
        suite = load_runnable_suite(
            session, project, validate_model(RunOverrides, {"clients": [client], "personas": []})
        )
        if not apply_observed_writers(session, suite.server, project.id).is_tool_read_only(tool) and not form.get_text(
            "confirmed"
        ):
            raise InvalidInputError(f"tool '{name}' may change data; select the confirmation checkbox to call it")
        suite.server.writes, suite.server.identity = [name], identity or suite.server.identity
        job_input = ManualCallJobInput(tool=name, arguments=_parse_arguments(form, tool))
        job = start_job(session, project, suite, job_input)
    return redirect_to(
        context.urls.build_project_url("/playground", tool=name, client=client, identity=identity, job=job.id)
    )


@router.post("/calls/{job_id}/cancel")
def cancel_call(context: ProjectPageDep, form: FormDep, job_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        job = _get_call_job(session, project.id, job_id)
        request_run_stop(session, job.run_id)
    query = form.get_non_empty_fields("client", "identity")
    return redirect_to(context.urls.build_project_url("/playground", tool=job.input["tool"], **query, job=job.id))


def _get_call_job(session: Session, project_id: str, job_id: str) -> JobRow:
    job = get_job(session, project_id, job_id)
    if job.kind != JobKind.MANUAL_CALL:
        raise NotFoundError(f"job {job_id} is not a playground call")
    return job


def _build_form_context(tool: Json, job: JobRow | None) -> Json:
    """Fill the form with the arguments of `job`: in the fields if they can represent them, and otherwise as JSON."""
    fields = build_tool_form_fields(tool)
    arguments = job.input["arguments"] if job and job.input["tool"] == tool.get("name") else {}
    if can_fields_represent(fields, arguments):
        return {"parameters": fields, "field_arguments": arguments, "json_arguments": ""}
    return {"parameters": fields, "field_arguments": {}, "json_arguments": json.dumps(arguments, ensure_ascii=False)}


def _get_tools_by_name(session: Session, project_id: str) -> dict[str, Json]:
    catalogue = get_server_catalogue(session, project_id)
    return {tool["name"]: tool for tool in catalogue.tools} if catalogue else {}


def _parse_arguments(form: SubmittedForm, tool: Json) -> Json:
    if form.get_text("json"):
        if not isinstance(arguments := parse_json_field(form.get_text("json"), "arguments"), dict):
            raise InvalidInputError("the arguments must be a JSON object")
        return arguments
    submitted_values = (
        (parameter, form.get_raw_value(f"argument-{index}"))
        for index, parameter in enumerate(build_tool_form_fields(tool))
    )
    return {parameter.name: parameter.parse_value(text) for parameter, text in submitted_values if text}


def _build_result_context(session: Session, job: JobRow | None) -> Json:
    if job is None:
        return {"transcript": None}
    run = session.get_one(RunRow, job.run_id)
    suite = Suite.model_validate(run.suite)
    call_context = {"call_client": suite.clients[0], "call_identity": suite.server.identity, "stop": run.stop}
    if (conversation := next(iter_run_conversations(session, job.run_id), None)) is None:
        return call_context | {"transcript": None}
    transcript = TranscriptLoader(session).load_transcript(conversation)
    return call_context | {"transcript": transcript, "timeline": build_timeline(transcript.events)}
