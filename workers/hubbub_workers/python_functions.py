"""Calls the Python functions that the caller of `hubbub_sdk` supplies as hooks and state checks.

A suite holds only their names, so no suite file or API request can make a worker import or execute code.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from hubbub.core.errors import HubbubError
from hubbub.schemas.events import ToolCallEvent, TraceEvent
from hubbub.schemas.trace import filter_events


@dataclass(frozen=True)
class FunctionContext:
    """The optional argument of a hook or a state check."""

    conversation_id: str
    """The value that `${hubbub.conversation_id}` has in the suite."""
    events: Sequence[TraceEvent]
    """The conversation's trace so far."""

    @property
    def calls(self) -> list[ToolCallEvent]:
        return filter_events(ToolCallEvent, self.events)


type PythonFunctions = Mapping[str, Callable[[FunctionContext], Awaitable[object]]]


class FunctionUnavailableError(HubbubError):
    """The function belongs to another process."""


async def call_function(functions: PythonFunctions, name: str, context: FunctionContext) -> object:
    if name not in functions:
        raise FunctionUnavailableError(
            "a Python function exists only in the hubbub_sdk call that passed it; use that code, or a suite file"
        )
    return await functions[name](context)


def format_exception_message(error: Exception) -> str:
    return str(error) if isinstance(error, HubbubError) else f"{type(error).__name__}: {error}".removesuffix(": ")
