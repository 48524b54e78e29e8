"""Generates personas, and optionally saves them as drafts."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from hubbub.core.errors import HubbubError
from hubbub.db.database import Session
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.projects.personas import load_personas_by_name, save_persona
from hubbub.runs.coverage_gaps import find_coverage_gaps
from hubbub.schemas.events import FaultEvent, ToolCallEvent
from hubbub.schemas.job_payloads import PersonasJobInput, PersonasJobResult
from hubbub.schemas.suite.credentials import get_identity_server
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub.suite_files.clients.registry import BASE_PROFILE_NAME, load_profiles
from hubbub_workers.context import DatabaseAccess, MarkWriteStarted, ModelAccess, RunEnvironment, TraceRecorder
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.tool_metadata import get_input_schema, is_visible_to
from hubbub_workers.jobs.call_samples import load_latest_call_samples
from hubbub_workers.jobs.personas.generator import AuthorContext, PersonaGenerator
from hubbub_workers.jobs.personas.server_view import ServerView, collect_samples
from hubbub_workers.jobs.personas.specs import plan_personas
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.probes.check import ServerCheckResult, check_server
from hubbub_workers.prompts import render_prompt


async def run_personas_job(
    job_input: PersonasJobInput,
    environment: RunEnvironment,
    database: DatabaseAccess,
    models: ModelAccess,
    record_trace: TraceRecorder,
    mark_write_started: MarkWriteStarted,
) -> PersonasJobResult:
    suite, project_id, model = environment.suite, environment.project_id, models.roles.judge or models.roles.user
    assert model
    await models.prepare_models([model])
    existing_personas = {persona.name: persona for persona in suite.personas}
    if job_input.save_drafts:
        existing_personas |= await database.run_read(lambda session: load_personas_by_name(session, project_id))
    specs = plan_personas(job_input.count, suite.identities, len(existing_personas))
    # Each identity has its own check, so that its goals use only the tools and records that it can see.
    views = {
        identity: await _load_server_view(identity, environment, database, record_trace)
        for identity in dict.fromkeys(spec.identity for spec in specs)
    }
    gaps = await _find_gaps(views.values(), project_id, database) if job_input.extend else []
    if job_input.extend and not gaps:
        return PersonasJobResult(personas=[], unreached=[])
    call_samples = await database.run_read(lambda session: load_latest_call_samples(session, project_id))
    author = RoleModelClient(models.client, "author", model, Trace())
    generator = PersonaGenerator(author, environment.mask, list(existing_personas.values()))
    restricted_names = {name for name, identity in suite.identities.items() if identity.restricted}
    personas: list[Persona] = []
    for identity, view in views.items():
        is_restricted = identity in restricted_names
        # An unrestricted identity may see the records of restricted ones, even if its samples lack them.
        other_views = [other for name, other in views.items() if is_restricted or name not in restricted_names]
        context = AuthorContext(
            audience=_describe_audience(job_input, suite, identity),
            view=view,
            foreign_samples=view.find_foreign_samples(other_views),
            call_samples=call_samples,
            is_restricted=is_restricted,
            gaps=[gap for gap in gaps if gap in view.tools or gap.rpartition(".")[0] in view.tools],
        )
        personas += await generator.generate_personas([spec for spec in specs if spec.identity == identity], context)

    def save_drafts(session: Session) -> None:
        for persona in personas:
            save_persona(session, project_id, persona, draft=True)

    if job_input.save_drafts:
        await mark_write_started()
        await database.run_write(save_drafts)
    tools = dict.fromkeys(name for view in views.values() for name in view.tools if name in gaps or not gaps)
    unreached = [name for name in tools if name not in generator.covered_tools]
    return PersonasJobResult(personas=personas, unreached=unreached, gaps=gaps)


def _describe_audience(job_input: PersonasJobInput, suite: Suite, name: str | None) -> str:
    if name is None:
        return job_input.audience
    identity = suite.identities[name]
    lines = [job_input.audience, render_prompt("author_identity", name=name, about=identity.about or "")]
    return "\n".join([*lines, render_prompt("author_restricted")] if identity.restricted else lines)


async def _find_gaps(views: Iterable[ServerView], project_id: str, database: DatabaseAccess) -> list[str]:
    """Tools that the write guard blocks are omitted, because no goal can reach them."""
    arguments_by_tool = {
        name: list(get_properties(get_input_schema(tool)))
        for view in views
        for name, tool in view.tools.items()
        if name in view.callable_tools
    }
    return await database.run_read(lambda session: find_coverage_gaps(session, project_id, arguments_by_tool))


async def _load_server_view(
    identity: str | None, environment: RunEnvironment, database: DatabaseAccess, record_trace: TraceRecorder
) -> ServerView:
    suite = environment.suite.model_copy(update={"server": get_identity_server(environment.suite, identity)})
    check_result, calls = await _run_read_only_check(suite, environment.network, record_trace)
    # The check may have observed more writers.
    server = await database.run_read(
        lambda session: apply_observed_writers(
            session, environment.suite.server, environment.project_id, environment.run_id
        )
    )
    callable_tools = {tool["name"] for tool in check_result.tools if server.can_call_tool(tool, server.writes)}
    callable_first = sorted(check_result.tools, key=lambda tool: tool["name"] not in callable_tools)
    tools = {tool["name"]: tool for tool in callable_first if is_visible_to(tool, "model")}
    if not tools:
        raise HubbubError("the server has no tools to write goals for")
    return ServerView(
        instructions=(check_result.info and check_result.info.instructions) or "",
        tools=tools,
        callable_tools=callable_tools,
        read_only_tools={name for name, tool in tools.items() if server.is_tool_read_only(tool)},
        samples=collect_samples(call for call in calls if call.tool in tools),
    )


async def _run_read_only_check(
    suite: Suite, network: NetworkContext, record_trace: TraceRecorder
) -> tuple[ServerCheckResult, list[ToolCallEvent]]:
    """Run the read-only probes, whose calls supply real records for the goals."""
    server = suite.server.model_copy(update={"probe_writes": "deny", "setup": [], "teardown": []})
    suite = suite.model_copy(update={"server": server, "calls": []})
    traces: list[Trace] = []

    @asynccontextmanager
    async def record(clients: list[str], label: str) -> AsyncIterator[Trace]:
        async with record_trace(clients, label) as trace:
            traces.append(trace)
            yield trace

    checked = await check_server(
        suite, {BASE_PROFILE_NAME: load_profiles()[BASE_PROFILE_NAME]}, network=network, record=record
    )
    if not checked.started:
        raise HubbubError(filter_events(FaultEvent, traces[0].events)[-1].detail)
    return checked, filter_events(ToolCallEvent, traces[0].events)
