"""Asks the user to approve a tool call, if the client would."""

from typing import Literal

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ApprovalEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.emulation.call_sender import ClientHost
from hubbub_workers.inspection.tool_metadata import needs_approval


async def request_approval(
    profile: ClientProfile, host: ClientHost, trace: Trace, call_id: str, tool: Json, arguments: Json
) -> Json | None:
    """Returns the arguments to send, or None if the user declined the call."""
    if not needs_approval(tool, profile.approval):
        return arguments
    editable = profile.editable_approval
    approved_arguments = await host.approve_call(tool["name"], arguments, editable=editable)
    decision: Literal["approved", "declined", "edited"] = "declined" if approved_arguments is None else "approved"
    if approved_arguments is not None and editable and approved_arguments != arguments:
        decision, arguments = "edited", approved_arguments
    trace.add_event(ApprovalEvent(call_id=call_id, tool=tool["name"], decision=decision, arguments=arguments))
    return None if approved_arguments is None else arguments
