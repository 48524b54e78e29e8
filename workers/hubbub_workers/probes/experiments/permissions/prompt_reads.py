"""Tests whether a prompt returns a hidden record to a restricted identity. Its messages are not added to the trace."""

from collections.abc import Iterator

from hubbub import Json
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.probes.experiments.permissions.hidden_records import iter_restricted_views
from hubbub_workers.probes.experiments.permissions.requests import (
    form_feature_hypotheses,
    get_objects,
    list_items,
    send_request,
)
from hubbub_workers.probes.experiments.permissions.tool_reads import describe_exposure
from hubbub_workers.probes.experiments.results import confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import EntityTools, is_id_description, is_id_name


def form_prompt_permission_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    return form_feature_hypotheses(session, "prompts", "prompt")


async def run_prompt_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Get each prompt that takes the entity's id, with hidden ids."""
    tools = EntityTools.from_stored_json(hypothesis.parameters["tools"])
    async for view in iter_restricted_views(session, tools):
        for prompt in await list_items(view.session, "prompts/list", "prompts"):
            if not (argument := _find_id_argument(prompt, tools.entity)):
                continue
            for record in view.sample_hidden_records():
                params = {"name": prompt.get("name"), "arguments": {argument: str(record.record_id)}}
                messages = (await send_request(view.session, "prompts/get", params)).get("messages", [])
                if not record.find_exposed_fields(messages, params):
                    continue
                # The prompt's fixed text may contain the same words by chance.
                control_id = next(iter(view.visible_ids), "0")
                control_params = params | {"arguments": {argument: str(control_id)}}
                control = await send_request(view.session, "prompts/get", control_params)
                fields = record.find_exposed_fields(messages, [params, control])
                if fields and not await view.can_list(record):
                    source = f"prompt `{prompt.get('name')}`"
                    return confirm_hypothesis(
                        title=f"A prompt returns a {tools.noun} that the caller cannot list",
                        detail=describe_exposure(view, record, f"The {source}", fields),
                        fix=f"Apply the access rule of {view.list_call.tool} in the handler of the {source}.",
                        evidence=[],
                        control=[view.list_call],
                        severity="error",
                    )
    return refute_hypothesis(f"No prompt has a {tools.noun} that a restricted identity cannot list.")


def _find_id_argument(prompt: Json, entity: str) -> str | None:
    for argument in get_objects(prompt, "arguments"):
        name = str(argument.get("name"))
        if is_id_name(name, entity) or is_id_description(str(argument.get("description")), entity):
            return name
    return None
