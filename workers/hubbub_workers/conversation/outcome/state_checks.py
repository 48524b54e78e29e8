"""A goal's `expect.state` calls and Python state checks, which read the server's state after the last turn."""

import asyncio
from collections.abc import Sequence

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.text import format_excerpt, sanitize_for_storage
from hubbub.schemas.events import FaultEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events, get_result_text
from hubbub_workers.context import RunEnvironment
from hubbub_workers.emulation.client import EmulatedClient
from hubbub_workers.mcp_client import ServerFaultError
from hubbub_workers.python_functions import FunctionContext, call_function, format_exception_message

FUNCTION_TIMEOUT_SECONDS = 60


def validate_state_calls(client: EmulatedClient, server: Server, calls: Sequence[FixedCall]) -> None:
    """Raise `InvalidInputError` if one of `calls` may write. Call this before the first model call."""
    for fixed_call in calls:
        if not server.can_run_state_check(client.definitions.get(fixed_call.tool, {"name": fixed_call.tool})):
            raise _build_not_read_only_error(fixed_call.tool)


async def run_state_calls(client: EmulatedClient, calls: Sequence[FixedCall], trace: Trace) -> None:
    """Raises `ServerFaultError` if a call causes a fault, and `HubbubError` if its identity cannot connect."""
    for fixed_call in calls:
        call = await client.send_fixed_call(fixed_call, "state")
        if call is None:
            raise _build_not_read_only_error(fixed_call.tool)
        if call.is_unsent:
            raise HubbubError(f"the state check {fixed_call.tool} {get_result_text(call)}")
        if call.status == "fault" and not call.identity:
            raise ServerFaultError(filter_events(FaultEvent, trace.events)[-1])


async def run_state_functions(names: Sequence[str], environment: RunEnvironment, trace: Trace) -> None:
    """A check fails by raising `AssertionError` or by returning a false value other than None.

    Any other exception says nothing about the server, and is raised as `HubbubError`.
    """

    def format_message(message: str) -> str:
        return format_excerpt(environment.network.mask_secrets(sanitize_for_storage(message)), 500)

    for name in names:
        context = FunctionContext(environment.network.conversation_id, tuple(trace.events))
        try:
            async with asyncio.timeout(FUNCTION_TIMEOUT_SECONDS):
                value = await call_function(environment.functions, name, context)
            problem = None if value is None or value else f"returned {value!r}"
        except AssertionError as error:
            problem = f"failed: {error}".removesuffix(": ")
        except Exception as error:
            message = f"the state check {name} did not complete: {format_exception_message(error)}"
            raise HubbubError(format_message(message)) from None
        text = format_message(f"the state check {name} {problem or 'passed'}")
        trace.add_event(NoteEvent(topic=NoteTopic.STATE_CHECK, text=text, data={"passed": problem is None}))


def _build_not_read_only_error(tool: str) -> InvalidInputError:
    return InvalidInputError(
        f"expect.state may only read, and the server lists no read-only tool {tool}; "
        "if it does only read, add it to server.read_only, or to server.writes if a check observed it writing"
    )
