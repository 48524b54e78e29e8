"""Supplies the check with calls for unreached tools: from the project's history and, in a run, from a model."""

import asyncio
import logging
from collections import defaultdict
from functools import partial
from typing import Any

from pydantic import BaseModel

from hubbub import Json
from hubbub.core.json_codec import format_json, try_parse_strict_json
from hubbub.core.text import format_excerpt
from hubbub.db.tables.runs import RunRow
from hubbub.runs.successful_calls import load_successful_calls
from hubbub.schemas.runs import RunKind
from hubbub.schemas.trace import Trace, get_result_text
from hubbub_workers.context import DatabaseAccess, ModelAccess, RunEnvironment
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.llm.errors import InvalidReplyError, ModelError
from hubbub_workers.probes.arguments.variants import INVALID_CASES
from hubbub_workers.probes.seeds import SeedSources, UnreachedTool
from hubbub_workers.probes.targets import is_working_call
from hubbub_workers.prompts import render_prompt

log = logging.getLogger(__name__)
MAX_SEEDS_PER_TOOL = 3
MAX_DRAFTED_TOOLS = 20
DRAFT_TIMEOUT_SECONDS = 60
_MAX_DEFINITION_CHARS = 8000
_MAX_SAMPLE_CHARS = 3000


class DraftedCall(BaseModel):
    arguments_json: str
    """Text, because a strict response schema cannot hold an object with arbitrary keys."""


async def build_seed_sources(environment: RunEnvironment, database: DatabaseAccess, models: ModelAccess) -> SeedSources:
    """Only a run drafts calls. A check uses no model, even if the suite names one."""
    kind = await database.run_read(lambda session: session.get_one(RunRow, environment.run_id).kind)
    model = models.roles.judge or next(iter(models.roles.assistant), None)
    return SeedSources(
        partial(_load_earlier_calls, database, environment.project_id),
        partial(_draft_calls, environment, models, model) if kind == RunKind.RUN and model else None,
    )


async def _load_earlier_calls(
    database: DatabaseAccess, project_id: str, tool_names: list[str]
) -> dict[str, list[Json]]:
    calls = await database.run_read(lambda session: load_successful_calls(session, project_id, tool_names))
    seeds: dict[str, list[Json]] = defaultdict(list)
    for call in calls:
        if (
            len(seeds[call.tool]) < MAX_SEEDS_PER_TOOL
            and isinstance(call.arguments, dict)
            and call.arguments not in seeds[call.tool]
            and call.probe_case not in INVALID_CASES
            and is_working_call(ToolCallContext(call, {"name": call.tool}))
        ):
            seeds[call.tool].append(call.arguments)
    return seeds


async def _draft_calls(
    environment: RunEnvironment,
    models: ModelAccess,
    model: str,
    tools: list[UnreachedTool],
    sample_values: dict[str, list[Any]],
) -> dict[str, list[Json]]:
    """One request for each tool. After a model failure or the timeout, returns the calls drafted so far."""
    drafts = {}
    try:
        await models.prepare_models([model])
        client = models.client.copy_without_retries()
        async with asyncio.timeout(DRAFT_TIMEOUT_SECONDS):
            for tool in tools[:MAX_DRAFTED_TOOLS]:
                messages = [
                    {"role": "system", "content": render_prompt("draft_call")},
                    {"role": "user", "content": environment.mask(_format_request(tool, sample_values))},
                ]
                try:
                    draft = await client.complete_structured(
                        "author", model, messages, DraftedCall, trace=Trace(), max_tokens=800
                    )
                except InvalidReplyError:
                    continue
                if isinstance(arguments := try_parse_strict_json(draft.arguments_json), dict):
                    drafts[tool.definition["name"]] = [arguments]
    except (ModelError, TimeoutError) as error:
        log.info("drafting calls for unreached tools failed: %s", error)
    return drafts


def _format_request(tool: UnreachedTool, sample_values: dict[str, list[Any]]) -> str:
    definition = {key: tool.definition.get(key) for key in ("name", "description", "inputSchema")}
    failures = [
        {"arguments": format_excerpt(call.arguments, 500), "error": format_excerpt(get_result_text(call), 500)}
        for call in tool.failed_calls[:3]
    ]
    return format_json(
        {
            "tool": format_json(definition)[:_MAX_DEFINITION_CHARS],
            "failed_calls": failures,
            "real_values": format_json(sample_values)[:_MAX_SAMPLE_CHARS],
        }
    )
