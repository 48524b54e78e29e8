"""Asks a model to rewrite only the descriptions that relate to a finding, to limit the risk of regressions."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field, create_model

from hubbub.core.json_codec import format_json
from hubbub.schemas.events import ToolResultEvent, TraceEvent, VerdictEvent
from hubbub.schemas.fixes import DescriptionEdit, FixJobInput
from hubbub.schemas.trace import filter_events
from hubbub_workers.conversation.outcome.transcript import JudgeTranscript
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.jobs.fixes.descriptions import ServerDescriptions
from hubbub_workers.prompts import render_prompt

MAX_REWRITTEN_TOOLS = 3
MAX_REWRITTEN_PARAMETERS = 6
MAX_CONTEXT_TOOLS = 60
HOSTED_MODEL_LENGTH_FACTOR = 4
"""Multiplies the input and output length limits for models other than the built-in one."""
MAX_TEXT_CHARS = 240
MAX_TRACE_CHARS = 1200
_TOOL_CHOICE_KINDS = ("wrong-tool", "rival-tool-preferred", "ambiguous-tools")


async def propose_descriptions(
    proposer: RoleModelClient,
    job_input: FixJobInput,
    descriptions: ServerDescriptions,
    traces: Sequence[Sequence[TraceEvent]],
) -> list[DescriptionEdit]:
    """Return an edit for each text that the model changed."""
    length_factor = 1 if proposer.is_local else HOSTED_MODEL_LENGTH_FACTOR
    tools = _select_relevant_tools(job_input, descriptions, traces)
    edits_by_label = {_format_label(edit): edit for edit in _iter_editable_texts(job_input, descriptions, tools)}
    other_tools = [name for name in descriptions.tools if name not in tools][
        : MAX_CONTEXT_TOOLS * length_factor // HOSTED_MODEL_LENGTH_FACTOR
    ]
    user_prompt = render_prompt(
        "proposer_case",
        problem=_encode_json(f"{job_input.title}. {job_input.detail}".strip()),
        others="\n".join(
            f"{_encode_json(name)}: {_encode_json(descriptions.get_tool_description(name)[:100])}"
            for name in other_tools
        )
        or "none",
        parameters="\n".join(
            f"{_encode_json(name)}: {_encode_json(descriptions.get_parameter_schemas(name))[: 500 * length_factor]}"
            for name in tools
        ),
        traces="\n\n".join(_format_transcript(events, MAX_TRACE_CHARS * length_factor) for events in traces) or "none",
        texts="\n".join(
            f"{_encode_json(label)}: {_encode_json(edit.before[: 1500 * length_factor])}"
            for label, edit in edits_by_label.items()
        ),
    )
    max_chars = MAX_TEXT_CHARS * length_factor
    system_prompt = render_prompt("proposer", chars=max_chars)
    response = await proposer.request_structured(
        system_prompt,
        user_prompt,
        _build_response_model(list(edits_by_label), max_chars),
        max_tokens=len(edits_by_label) * (max_chars // 2 + 40),
    )
    new_texts = {label: text.strip() for label, text in response.model_dump(by_alias=True).items()}
    return [
        edit.model_copy(update={"after": new_texts[label]})
        for label, edit in edits_by_label.items()
        if new_texts[label] not in ("", edit.before.strip())
    ]


def _select_relevant_tools(
    job_input: FixJobInput, descriptions: ServerDescriptions, traces: Sequence[Sequence[TraceEvent]]
) -> list[str]:
    """Return the finding's tool, the tools that its text names and, for a `wrong-tool` finding, those called."""
    called_tools = [result.tool for events in traces for result in reversed(filter_events(ToolResultEvent, events))]
    text = f"{job_input.title} {job_input.detail}" if job_input.kind == "ambiguous-tools" else ""
    named_tools = [name for name in descriptions.tools if contains_term(text, name)]
    names = dict.fromkeys([job_input.tool, *named_tools, *(called_tools if job_input.kind == "wrong-tool" else ())])
    return [name for name in names if name and name in descriptions.tools][:MAX_REWRITTEN_TOOLS]


def _iter_editable_texts(
    job_input: FixJobInput, descriptions: ServerDescriptions, tools: list[str]
) -> Iterator[DescriptionEdit]:
    for tool in tools:
        yield DescriptionEdit(tool=tool, before=descriptions.get_tool_description(tool), after="")
        if job_input.kind not in _TOOL_CHOICE_KINDS:
            texts = {
                name: str(schema.get("description", ""))
                for name, schema in descriptions.get_parameter_schemas(tool).items()
            }
            names_by_relevance = sorted(texts, key=lambda name: (f"`{name}`" not in job_input.title, -len(texts[name])))
            for name in names_by_relevance[:MAX_REWRITTEN_PARAMETERS]:
                yield DescriptionEdit(tool=tool, parameter=name, before=texts[name], after="")
    if job_input.tool is None or job_input.kind == "rival-tool-preferred":
        yield DescriptionEdit(tool=None, before=descriptions.instructions, after="")


def _format_label(edit: DescriptionEdit) -> str:
    if edit.tool is None:
        return "server_instructions"
    return f"{edit.tool}.{edit.parameter}" if edit.parameter else edit.tool


def _build_response_model(labels: list[str], max_chars: int) -> type[BaseModel]:
    """With `labels` as keys, constrained decoding makes even a small model write each text exactly once."""
    fields: dict[str, Any] = {
        f"text_{index}": (str, Field(alias=label, max_length=max_chars)) for index, label in enumerate(labels)
    }
    return create_model("Texts", **fields)


def _format_transcript(events: Sequence[TraceEvent], max_chars: int) -> str:
    verdicts = [
        f"\nResult: {_encode_json(verdict.reason[:300])}"
        for verdict in filter_events(VerdictEvent, events)[-1:]
        if verdict.reason
    ]
    return JudgeTranscript(events, result_chars=max_chars // 6).text[:max_chars] + "".join(verdicts)


def _encode_json(value: Any) -> str:
    return format_json(value)
