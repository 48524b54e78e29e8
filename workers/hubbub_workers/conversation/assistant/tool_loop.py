"""The assistant's tool loop."""

import asyncio

from hubbub.schemas.events import AssistantMessageEvent, NoteEvent, TextDeltaEvent, ToolCallRequest, ToolResultEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.conversation.assistant.history import MessageHistory
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.emulation.client import EmulatedClient
from hubbub_workers.llm import ModelReply
from hubbub_workers.llm.errors import ContextWindowError
from hubbub_workers.llm.model_registry import get_model_info
from hubbub_workers.prompts import format_current_date, render_prompt

MAX_OUTPUT_TOKENS = 2048
LOCAL_MAX_OUTPUT_TOKENS = 160
"""The built-in model generates about 17 tokens per second, and is verbose."""


class Assistant:
    def __init__(self, model_client: RoleModelClient, client: EmulatedClient, *, streams: bool) -> None:
        self._model_client, self._client, self._trace = model_client, client, model_client.trace
        self._streams = streams
        system_prompt_parts = (render_prompt("assistant"), format_current_date(), client.instructions)
        self._history = MessageHistory("\n\n".join(filter(None, system_prompt_parts)))

    def add_user_message(self, text: str) -> None:
        self._history.begin_turn(text)

    async def run_step(self) -> list[ToolResultEvent]:
        """Make one model call and the tool calls that it requests. An empty result means that the turn is over."""
        reply = await self._request_completion()
        self._trace.add_event(AssistantMessageEvent(text=reply.text, calls=reply.calls))
        if reply.text or reply.calls:
            self._history.messages.append(reply.message)
        results = await self._run_tool_calls(reply.calls)
        has_images = any(result.images for result in results) and not self._model_client.is_local
        self._history.add_results(
            results, with_images=has_images and bool(get_model_info(self._model_client.model).get("supports_vision"))
        )
        return results

    async def _request_completion(self) -> ModelReply:
        model_client = self._model_client
        while True:
            tools = self._client.tools
            self._history.set_tools(tools)
            try:
                return await model_client.models.complete_chat(
                    "assistant",
                    model_client.model,
                    self._history.messages,
                    trace=self._trace,
                    tools=tools or None,
                    max_tokens=LOCAL_MAX_OUTPUT_TOKENS if model_client.is_local else MAX_OUTPUT_TOKENS,
                    on_text=self._record_delta if self._streams else None,
                )
            except ContextWindowError:
                if (trim_description := self._history.trim_history()) is None:
                    raise
                self._trace.add_event(
                    NoteEvent(
                        topic=NoteTopic.CONTEXT_TRIMMED, text=f"The context window was full, so {trim_description}."
                    )
                )

    def _record_delta(self, text: str) -> None:
        self._trace.add_event(TextDeltaEvent(text=text))

    async def _run_tool_calls(self, calls: list[ToolCallRequest]) -> list[ToolResultEvent]:
        if len(calls) < 2:
            return [await self._client.handle_tool_call(call) for call in calls]
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._client.handle_tool_call(call)) for call in calls]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]
