"""Expands a suite into the conversations of a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import select_profiles

MAX_CONVERSATIONS_PER_RUN = 200_000


@dataclass(frozen=True)
class RunPlan:
    suite: Suite
    kind: RunKind
    conversations: list[Json]
    """The column values of each conversation."""
    selection: RunSelection | None = None
    """Set if the run is partial."""


def count_planned_conversations(suite: Suite, goals: list[Json] | None = None) -> int:
    return (
        len(goals or list_goal_columns(suite))
        * len(select_profiles(suite))
        * len(suite.resolve_role_models().assistant)
        * suite.repeats
    )


def plan_conversations(suite: Suite, goals: list[Json] | None = None) -> Iterator[Json]:
    """Validate the suite, and return an iterator over each conversation's column values.

    `goals` is a subset of `list_goal_columns(suite)`, by default all of it. The repeat is the outermost loop, so a
    run that stops early has covered goals, clients and models evenly.
    """
    if not (goals := goals or list_goal_columns(suite)):
        raise InvalidInputError("there is nothing to run: add personas or prompts (CLI: `hubbub init` writes some)")
    models = require_assistant_models(suite)
    if (conversation_count := count_planned_conversations(suite, goals)) > MAX_CONVERSATIONS_PER_RUN:
        raise InvalidInputError(
            f"this run would have {conversation_count:,} conversations, and the limit is {MAX_CONVERSATIONS_PER_RUN:,}"
        )
    combinations = product(range(suite.repeats), goals, select_profiles(suite), models)
    return (
        {**goal, "position": position, "repeat": repeat, "client": client, "model": model}
        for position, (repeat, goal, client, model) in enumerate(combinations)
    )


def require_assistant_models(suite: Suite) -> list[str]:
    if not (models := suite.resolve_role_models().assistant):
        raise InvalidInputError(
            "no model is named: choose one (CLI: --model, or `model:`), or set HUBBUB_MODEL; `local` needs no key"
        )
    return list(models)


def list_goal_columns(suite: Suite) -> list[Json]:
    prompts = [
        {"kind": ConversationKind.PROMPT, "persona": None, "goal": prompt.say, "goal_index": index}
        for index, prompt in enumerate(suite.prompts)
    ]
    return prompts + [
        {"kind": ConversationKind.SWARM, "persona": persona.name, "goal": goal.want, "goal_index": index}
        for persona in suite.personas
        for index, goal in enumerate(persona.goals)
    ]
