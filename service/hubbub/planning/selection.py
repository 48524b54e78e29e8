"""Plans a run: the whole suite, or the part that a `RunSelection` selects."""

from collections import Counter
from collections.abc import Iterable
from itertools import cycle, islice, zip_longest

from hubbub import Json
from hubbub.core.errors import ConflictError, InvalidInputError, NotFoundError
from hubbub.core.text import format_suggestion
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.findings.resolution import compute_resolution_requirements, load_affected_goals
from hubbub.findings.service import get_finding
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.runs.plan import RunPlan, list_goal_columns, plan_conversations, require_assistant_models
from hubbub.runs.rerun import list_failed_conversations
from hubbub.runs.service import get_run
from hubbub.schemas.findings import Finding
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import select_profiles

MAX_CONVERSATIONS_PER_FINDING = 100
"""A rare finding may take thousands of conversations to resolve. Their evidence accumulates over several runs."""


def plan_run(
    session: Session, project: ProjectRow | None, suite: Suite, kind: RunKind, selection: RunSelection | None = None
) -> RunPlan:
    """Plan a run or a check of `suite`. `project` is None if the suite's project has not been stored yet."""
    if selection is None or selection == RunSelection():
        return RunPlan(suite, kind, [] if kind == RunKind.CHECK else list(plan_conversations(suite)))
    if kind == RunKind.CHECK:
        raise InvalidInputError("`selection` applies to a run, and a check has no conversations to select")
    if selection.failed and selection.finding:
        raise InvalidInputError("select either `failed` or `finding`, not both")
    goals = _select_goals(suite, selection)
    if not (selection.failed or selection.finding):
        conversations = list(plan_conversations(suite, goals))
        return RunPlan(suite, kind, conversations, selection if goals != list_goal_columns(suite) else None)
    if project is None:
        raise NotFoundError(f"project {suite.project!r} has no run yet")
    if selection.finding:
        return _plan_finding(session, get_finding(session, project, selection.finding), suite, goals, selection)
    return _plan_failures(session, project, suite, goals, selection)


def _select_goals(suite: Suite, selection: RunSelection) -> list[Json]:
    all_goals = goals = list_goal_columns(suite)
    for column, texts in (("persona", selection.persona), ("goal", selection.goal)):
        for text in texts:
            if not any(_contains_any(goal[column], [text]) for goal in all_goals):
                suggestion = format_suggestion(text, [goal[column] for goal in all_goals if goal[column]])
                raise InvalidInputError(f"no {column} in the suite contains {text!r}{suggestion}")
        goals = [goal for goal in goals if not texts or _contains_any(goal[column], texts)]
    if all_goals and not goals:
        raise InvalidInputError(f"no goal is in both selections: {selection.label}")
    return goals


def _contains_any(value: str | None, texts: list[str]) -> bool:
    return value is not None and any(text.casefold() in value.casefold() for text in texts)


def _plan_failures(
    session: Session, project: ProjectRow, suite: Suite, goals: list[Json], selection: RunSelection
) -> RunPlan:
    """Goals are matched by persona and text, because the suite may have been edited since the run."""
    run = get_run(session, project.id, str(selection.failed))
    selection = selection.model_copy(update={"failed": str(run.number or run.id)})
    if not (failures := list_failed_conversations(session, run)):
        if run.verdict != "fail" or run.checked is None:
            raise ConflictError(f"nothing failed in run {selection.failed}")
        return _build_plan(suite, [], run.suite.get("clients", ["spec"]), selection)
    models = require_assistant_models(suite)
    renames = load_persona_renames(session, project.id)
    goals_by_text = {(goal["persona"], goal["goal"]): goal for goal in goals}
    goals_by_index = {(goal["persona"], goal["goal"], goal["goal_index"]): goal for goal in goals}
    conversations = [
        {
            **goals_by_index.get((*key, failure["goal_index"]), goals_by_text[key]),
            "client": failure["client"],
            "model": failure["model"] if failure["model"] in models else models[0],
        }
        for failure in failures
        for persona in [renames.get_current_name(failure["persona"], run.created)]
        if (key := (persona, failure["goal"])) in goals_by_text
        or (key := (failure["persona"], failure["goal"])) in goals_by_text
    ]
    if not conversations:
        raise ConflictError(f"no goal or prompt in the current suite matches the selection: {selection.label}")
    return _build_plan(suite, conversations, [], selection)


def _plan_finding(
    session: Session, finding: Finding, suite: Suite, goals: list[Json], selection: RunSelection
) -> RunPlan:
    if finding.state in (None, "resolved"):
        problem = "is already resolved" if finding.state else "is from a run that has not finished"
        raise ConflictError(f"finding {finding.id} {problem}")
    requirements = compute_resolution_requirements(session, finding)
    if not requirements.conversation_counts:
        return _build_plan(suite, [], requirements.check_clients, selection)
    affected_goals = load_affected_goals(session, finding)
    if not (goals := [goal for goal in goals if (goal["persona"], goal["goal"]) in affected_goals]):
        raise ConflictError(
            f"no selected goal or prompt of the suite has a stored conversation that showed finding {finding.id}; "
            "run the whole suite, or pin the finding as a check"
        )
    models = require_assistant_models(suite)
    confined = {association.dimension: association.value for association in finding.confined}
    models = [model for model in models if confined.get("model") == model] or models
    goals = [goal for goal in goals if confined.get("persona") == goal["persona"]] or goals
    variants = [{**goal, "model": model} for model in models for goal in goals]
    by_client = [
        [
            {**variant, "client": client}
            for variant in islice(cycle(variants), min(max(count, len(goals)), MAX_CONVERSATIONS_PER_FINDING))
        ]
        for client, count in requirements.conversation_counts.items()
    ]
    interleaved = [conversation for group in zip_longest(*by_client) for conversation in group if conversation]
    return _build_plan(suite, interleaved[:MAX_CONVERSATIONS_PER_FINDING], requirements.check_clients, selection)


def _build_plan(
    suite: Suite, conversations: list[Json], check_clients: Iterable[str], selection: RunSelection
) -> RunPlan:
    """Number `conversations`, and limit the suite's clients to theirs and `check_clients`."""
    repeat_counts = Counter[tuple[object, ...]]()
    for position, conversation in enumerate(conversations):
        key = tuple(conversation[column] for column in ("persona", "goal_index", "client", "model"))
        conversation.update(position=position, repeat=repeat_counts[key])
        repeat_counts[key] += 1
    clients = dict.fromkeys([*(conversation["client"] for conversation in conversations), *check_clients])
    suite = suite.model_copy(update={"clients": list(clients) or suite.clients})
    select_profiles(suite)
    return RunPlan(suite, RunKind.RUN if conversations else RunKind.CHECK, conversations, selection)
