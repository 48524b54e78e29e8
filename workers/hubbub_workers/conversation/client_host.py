"""Handles an emulated client's requests for approval, elicitation and sampling."""

from collections.abc import Awaitable, Callable
from typing import Any

from hubbub import Json
from hubbub.core.json_values import get_block_text
from hubbub_workers.conversation.assistant.tool_loop import MAX_OUTPUT_TOKENS
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.conversation.users.base import ConversationUser


class ConversationHost:
    def __init__(
        self, user: ConversationUser, assistant: RoleModelClient, on_write: Callable[[], Awaitable[None]]
    ) -> None:
        self._user, self._model_client, self._on_write = user, assistant, on_write

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        return await self._user.approve_call(tool, arguments, editable=editable)

    async def answer_elicitation(self, params: Json) -> Json:
        return await self._user.answer_elicitation(params)

    async def mark_write_started(self) -> None:
        await self._on_write()

    async def answer_sampling(self, params: Json) -> Json:
        """Answer with the assistant's model. The call is charged to the run's budget."""
        assistant, requested_tokens = self._model_client, params.get("maxTokens")
        limit = (
            min(requested_tokens, MAX_OUTPUT_TOKENS)
            if isinstance(requested_tokens, int) and requested_tokens > 0
            else MAX_OUTPUT_TOKENS
        )
        reply = await assistant.models.complete_chat(
            "assistant", assistant.model, _convert_sampling_messages(params), trace=assistant.trace, max_tokens=limit
        )
        return {
            "role": "assistant",
            "content": {"type": "text", "text": reply.text},
            "model": assistant.model,
            "stopReason": "maxTokens" if reply.is_truncated else "endTurn",
        }


def _convert_sampling_messages(params: Json) -> list[Json]:
    system, server_messages = params.get("systemPrompt"), params.get("messages")
    messages = [
        {
            "role": "assistant" if message.get("role") == "assistant" else "user",
            "content": _format_sampling_content(message.get("content")),
        }
        for message in (server_messages if isinstance(server_messages, list) else ())
        if isinstance(message, dict)
    ] or [{"role": "user", "content": _format_sampling_content(None)}]
    return [{"role": "system", "content": system}, *messages] if isinstance(system, str) and system else messages


def _format_sampling_content(content: Any) -> str:
    blocks = [block for block in (content if isinstance(content, list) else [content]) if isinstance(block, dict)]
    texts = (f"[{block.get('type')}]" if (text := get_block_text(block)) is None else text for block in blocks)
    return "\n".join(texts) or "[empty]"
