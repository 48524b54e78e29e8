"""Adds the caller's Python functions to a suite, as hooks and state checks."""

import asyncio
import inspect
from annotationlib import Format
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from hubbub.core.errors import InvalidInputError
from hubbub.core.text import format_suggestion
from hubbub.schemas.suite.checks import GoalExpectation
from hubbub.schemas.suite.hooks import Hook, HookStage
from hubbub.schemas.suite.suite import Suite
from hubbub_sdk.api.execution import Caller
from hubbub_workers.python_functions import FunctionContext

type UserFunction = Callable[[], object] | Callable[[FunctionContext], object]
"""A function or a coroutine function."""


@dataclass(frozen=True)
class PythonHook:
    """A function as a hook, with the options of a suite's hook."""

    function: UserFunction
    timeout: float = 60
    shared: bool = True


class FunctionTable:
    """Gives each function a name, by which the suite refers to it."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.functions: dict[str, Callable[[FunctionContext], Awaitable[object]]] = {}

    def add_hooks(self, suite: Suite, hooks: Mapping[HookStage, Sequence[UserFunction | PythonHook]]) -> None:
        for stage, entries in hooks.items():
            for entry in entries:
                hook = entry if isinstance(entry, PythonHook) else PythonHook(entry)
                name = self._register_function(hook.function)
                suite.hooks.get_stage(stage).append(Hook(function=name, timeout=hook.timeout, shared=hook.shared))

    def add_state_checks(self, suite: Suite, checks: Mapping[str, UserFunction]) -> None:
        """Each key of `checks` is the `want` of one or more goals."""
        goals = [goal for persona in suite.personas for goal in persona.goals]
        for goal_text, function in checks.items():
            if not (matching_goals := [goal for goal in goals if goal.want == goal_text]):
                suggestion = format_suggestion(goal_text, [goal.want for goal in goals])
                raise InvalidInputError(f"`state_checks`: no goal has the `want` {goal_text!r}{suggestion}")
            name = self._register_function(function)
            for goal in matching_goals:
                goal.expect = goal.expect or GoalExpectation()
                goal.expect.functions.append(name)

    def _register_function(self, function: Callable[..., object]) -> str:
        """The name is part of a goal's key in a baseline, so it is the same in every run."""
        name = getattr(function, "__name__", type(function).__name__)[:150]
        if name in self.functions:
            name = f"{name} #{len(self.functions) + 1}"
        takes_context = _has_required_parameter(function)

        async def call_in_caller(context: FunctionContext) -> object:
            call = partial(function, context) if takes_context else function
            return await asyncio.wrap_future(self._caller.submit_call(call))

        self.functions[name] = call_in_caller
        return name


def _has_required_parameter(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind()
    except TypeError:
        return True
    except ValueError:  # Some built-in functions have no signature.
        return False
    return False
