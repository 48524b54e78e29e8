"""Asks a model to write personas and their goals. Each request has the goals of the earlier ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from typing import Any, get_args

from pydantic import BaseModel, Field, create_model

from hubbub.core.json_codec import format_json
from hubbub.core.masking.masker import SecretMasker
from hubbub.schemas.suite.persona import Persona
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.jobs.call_samples import CallSamples, format_call_samples
from hubbub_workers.jobs.personas.goals import GeneratedGoal, Technique, build_goal
from hubbub_workers.jobs.personas.server_view import MAX_LISTED_TOOLS, SampleRecords, ServerView, format_samples
from hubbub_workers.jobs.personas.specs import PersonaSpec
from hubbub_workers.prompts import format_current_date, render_prompt

_OUTPUT_TOKENS_PER_GOAL = 400
_OUTPUT_TOKENS_FOR_REVIEW = 1200
_MAX_LISTED_GOAL_CHARS = 300


@dataclass(frozen=True)
class _RequestLimits:
    persona_count: int
    tool_chars: int
    sample_chars: int
    existing_goal_count: int


_LIMITS = _RequestLimits(persona_count=4, tool_chars=60_000, sample_chars=20_000, existing_goal_count=100)
_LOCAL_LIMITS = _RequestLimits(persona_count=1, tool_chars=4000, sample_chars=2000, existing_goal_count=6)
"""The built-in model has a context of 8,192 tokens."""


@dataclass
class AuthorContext:
    """What the author is told about one identity."""

    audience: str
    view: ServerView
    foreign_samples: SampleRecords
    call_samples: CallSamples
    """From an earlier check, because the author's own probes never write."""
    is_restricted: bool
    gaps: list[str]
    """The tools and arguments that the goals must reach. Empty unless a suite is being extended."""


class GeneratedPersona(BaseModel):
    name: str = Field(min_length=1, max_length=60)
    about: str = Field(min_length=1, max_length=400)
    goals: list[GeneratedGoal]


class PersonaGenerator:
    def __init__(self, model_client: RoleModelClient, mask: SecretMasker, existing_personas: Sequence[Persona]) -> None:
        self._model_client, self._mask = model_client, mask
        self._limits = _LOCAL_LIMITS if model_client.is_local else _LIMITS
        self._names = {persona.name for persona in existing_personas}
        self._existing_goals = [goal.want for persona in existing_personas for goal in persona.goals]
        self._used_techniques: set[str] = set()
        self.covered_tools: set[str] = set()
        """The tools that some generated goal needs, according to the model."""

    async def generate_personas(self, specs: list[PersonaSpec], context: AuthorContext) -> list[Persona]:
        """Generate one persona for each of `specs`, which have one identity and equal goal counts."""
        system_prompt = self._mask(self._render_system_prompt(context))
        personas = []
        for batch in batched(specs, self._limits.persona_count, strict=False):
            person_count, goal_count = len(batch), batch[0].goal_count
            response = await self._model_client.request_structured(
                system_prompt,
                self._mask(self._render_request(context, person_count, goal_count)),
                _build_response_model(person_count, goal_count),
                max_tokens=_OUTPUT_TOKENS_FOR_REVIEW + _OUTPUT_TOKENS_PER_GOAL * person_count * goal_count,
            )
            for generated, spec in zip(dict(response)["people"], batch, strict=True):
                personas.append(self._register_persona(generated, spec, context))
        return personas

    def _render_system_prompt(self, context: AuthorContext) -> str:
        other_samples = format_samples(context.foreign_samples, self._limits.sample_chars // 2)
        write_tools = [tool for name, tool in context.view.tools.items() if name not in context.view.read_only_tools]
        write_samples = format_call_samples(context.call_samples, write_tools, self._limits.sample_chars // 4)
        return render_prompt(
            "author",
            current_date=format_current_date(),
            audience=context.audience,
            instructions=format_json(context.view.instructions[:2000]),
            tools=context.view.format_tools(self._limits.tool_chars),
            samples=format_samples(context.view.samples, self._limits.sample_chars),
            other_samples=f"\n\n{render_prompt('author_other_samples', samples=other_samples)}"
            if context.foreign_samples
            else "",
            write_samples=write_samples and f"\n\n{render_prompt('author_write_samples', samples=write_samples)}",
        )

    def _render_request(self, context: AuthorContext, person_count: int, goal_count: int) -> str:
        existing_goals = self._existing_goals[-self._limits.existing_goal_count :]
        unused_tools = [name for name in context.view.tools if name not in self.covered_tools]
        gaps = format_json(context.gaps[:MAX_LISTED_TOOLS])
        return render_prompt(
            "author_people",
            person_count=person_count,
            goal_count=goal_count,
            existing_goals=format_json([self._mask(want)[:_MAX_LISTED_GOAL_CHARS] for want in existing_goals]),
            unused_techniques=format_json([each for each in get_args(Technique) if each not in self._used_techniques]),
            unused_tools=format_json(unused_tools[:MAX_LISTED_TOOLS]),
            gaps=f"\n{render_prompt('author_gaps', gaps=gaps)}" if context.gaps else "",
        )

    def _register_persona(self, generated: GeneratedPersona, spec: PersonaSpec, context: AuthorContext) -> Persona:
        name = _make_unique_name(generated.name.strip() or "User", self._names)
        self._names.add(name)
        for goal in generated.goals:
            self._existing_goals.append(goal.want)
            self._used_techniques.add(goal.technique)
            self.covered_tools.update(goal.tools)
        forbidden_samples = context.foreign_samples if context.is_restricted else {}
        return Persona(
            name=name,
            about=generated.about.strip() or name,
            identity=spec.identity,
            behaviours=spec.behaviours,
            language=spec.language,
            patience=spec.patience,
            approvals="review",
            goals=[
                build_goal(goal, context.view, forbidden_samples, is_translated=spec.language is not None)
                for goal in generated.goals
            ],
        )


@cache
def _build_response_model(person_count: int, goal_count: int) -> type[BaseModel]:
    goals = (list[GeneratedGoal], Field(min_length=goal_count, max_length=goal_count))
    person_model: Any = create_model("Person", __base__=GeneratedPersona, goals=goals)
    return create_model(
        "People",
        weaknesses=(list[str], Field(max_length=20)),
        people=(list[person_model], Field(min_length=person_count, max_length=person_count)),
    )


def _make_unique_name(name: str, existing_names: Collection[str]) -> str:
    candidates = (f"{name} {number}" for number in range(2, len(existing_names) + 3))
    return (
        name
        if name not in existing_names
        else next(candidate for candidate in candidates if candidate not in existing_names)
    )
