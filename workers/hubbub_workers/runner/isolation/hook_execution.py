"""Executes one hook, and records its result in a trace."""

import asyncio
from time import monotonic

from hubbub.core.errors import HubbubError
from hubbub.schemas.events import NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.hooks import Hook, HookStage
from hubbub.schemas.trace import Trace
from hubbub_workers.context import RunEnvironment
from hubbub_workers.mcp_client.child_process import ChildProcess
from hubbub_workers.mcp_client.deadlines import RequestDeadline
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import GuardedHttpClient, parse_url, read_body, redact_url
from hubbub_workers.mcp_client.output_tail import OutputTail
from hubbub_workers.mcp_client.process_launch import describe_exit_status
from hubbub_workers.python_functions import FunctionContext, call_function, format_exception_message

_MAX_ERROR_OUTPUT_CHARS = 300
_MAX_LABEL_CHARS = 120


class HookError(HubbubError):
    """A hook failed or timed out. The message is masked."""


async def execute_hook(
    hook: Hook, stage: HookStage, *, trace: Trace, http_client: GuardedHttpClient, environment: RunEnvironment
) -> None:
    """Runs `hook`, whose placeholders are already expanded, and adds a note to `trace`. Raises HookError."""
    mask_secrets = environment.network.mask_secrets
    output_tail, started_at, status = OutputTail(mask_secrets), monotonic(), "failed"
    try:
        async with RequestDeadline(hook.timeout):
            if hook.function is not None:
                problem = await _run_function(hook.function, output_tail, environment, trace)
            elif hook.command:
                problem = await _run_command(hook, output_tail)
            else:
                problem = await _send_post_request(hook, output_tail, http_client)
    except TimeoutError:
        status, problem = "timeout", f"did not finish within its timeout of {hook.timeout:g} s"
    except TransportError as failure:
        problem = f"failed: {failure.detail}"
    output = output_tail.get_text()
    summary = f"the {stage} hook `{mask_secrets(_format_hook(hook))[:_MAX_LABEL_CHARS]}` "
    summary += mask_secrets(problem or "succeeded")
    data = {"stage": stage, "status": status if problem else "ok", "ms": round((monotonic() - started_at) * 1000)}
    trace.add_event(NoteEvent(topic=NoteTopic.HOOK, text=f"{summary}\n{output}".rstrip(), data=data))
    if problem:
        excerpt = " ".join(output.split())[-_MAX_ERROR_OUTPUT_CHARS:]
        raise HookError(f"{summary}: {excerpt}" if excerpt else summary)


def _format_hook(hook: Hook) -> str:
    if hook.function is not None:
        return hook.function
    if hook.command:
        return " ".join(hook.command)
    return f"POST {redact_url(url)}" if (url := parse_url(hook.url or "")) else "POST"


async def _run_function(name: str, output_tail: OutputTail, environment: RunEnvironment, trace: Trace) -> str | None:
    """Returns the problem, or None on success."""
    context = FunctionContext(environment.network.conversation_id, tuple(trace.events))
    try:
        await call_function(environment.functions, name, context)
    except Exception as error:
        output_tail.feed_chunk(format_exception_message(error).encode(errors="replace"))
        return "failed"
    return None


async def _run_command(hook: Hook, output_tail: OutputTail) -> str | None:
    """Returns the problem, or None on success."""
    process = ChildProcess(output_tail.feed_chunk)
    try:
        await process.start_process(hook.command or [], hook.env, hook.cwd)
        process.close_input()
        await asyncio.wait([process.exited])
    finally:
        await process.stop_process()
    return describe_exit_status(process.exit_status) if process.exit_status else None


async def _send_post_request(hook: Hook, output_tail: OutputTail, http_client: GuardedHttpClient) -> str | None:
    """Returns the problem, or None on success. Only the body of a failed response is recorded."""
    if (url := parse_url(hook.url or "")) is None:
        return "has an invalid URL"
    async with await http_client.send_request("POST", url, hook.headers) as response:
        body = await read_body(response)
    if 200 <= response.status < 300:
        return None
    output_tail.feed_chunk(body)
    return f"answered HTTP {response.status}"
