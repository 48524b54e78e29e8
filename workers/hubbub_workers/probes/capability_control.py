"""The control for `capability-required`: the same call from the same client, with the missing feature added."""

from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.calls.capabilities import find_suspected_feature
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.mcp_client import ServerFaultError
from hubbub_workers.probes.session import ProbeSession


async def send_capability_controls(session: ProbeSession, trace_index: TraceIndex) -> None:
    """Send one control for each tool that may have failed for lack of a feature. Raises ProbeAbortedError."""
    suspects: dict[str, dict[str, ToolCallContext]] = {}
    for context in trace_index.calls:
        if feature := find_suspected_feature(trace_index, context):
            suspects.setdefault(feature, {}).setdefault(context.name, context)
    for feature, contexts_by_tool in suspects.items():
        await _repeat_with_feature(session, feature, list(contexts_by_tool.values()))


async def _repeat_with_feature(session: ProbeSession, feature: str, contexts: list[ToolCallContext]) -> None:
    profile, handler = session.profile, session.request_handler
    await session.close_connection()
    session.profile = profile.model_copy(update={"capabilities": profile.capabilities | {feature: {}}})
    with ExitStack() as stack, suppress(ServerFaultError):
        stack.callback(setattr, session, "profile", profile)
        if feature == "roots" and not handler.roots:
            # A tool that needs a root also fails with an empty list.
            stack.callback(setattr, handler, "roots", handler.roots)
            handler.roots = [Path(stack.enter_context(TemporaryDirectory(prefix="hubbub-root-"))).as_uri()]
        await session.get_connection()
        for context in contexts:
            await session.send_probe(
                context.name, context.call.arguments, {"case": ProbeCase.WITH_FEATURE, "feature": feature}
            )
    await session.close_connection()
