"""A model client that records each exchange, and returns a recorded reply where its source has one."""

from typing import override

from hubbub import Json
from hubbub.schemas.events import ModelCallEvent, ModelRole
from hubbub.schemas.trace import Trace
from hubbub_workers.llm import ModelClient, ModelReply
from hubbub_workers.llm.errors import ModelCallError
from hubbub_workers.llm.messages import TextCallback
from hubbub_workers.runner.reuse.recorder import LogRecorder, build_request
from hubbub_workers.runner.reuse.sources import ReplySource


class RecordingModelClient(ModelClient):
    """A request with the response schema `optional_schema` fails unless `source` has its reply."""

    def __init__(
        self,
        client: ModelClient,
        recorder: LogRecorder,
        source: ReplySource | None,
        optional_schema: Json | None = None,
    ) -> None:
        super().__init__(client._providers, client._budget)
        self._client, self._recorder, self._source, self._optional_schema = client, recorder, source, optional_schema

    @override
    def copy_without_retries(self) -> ModelClient:
        client = self._client.copy_without_retries()
        return RecordingModelClient(client, self._recorder, self._source, self._optional_schema)

    @override
    async def complete_chat(
        self,
        role: ModelRole,
        model: str,
        messages: list[Json],
        *,
        trace: Trace,
        tools: list[Json] | None = None,
        schema: Json | None = None,
        max_tokens: int,
        temperature: float | None = None,
        on_text: TextCallback | None = None,
    ) -> ModelReply:
        request = build_request(
            role, model, messages, tools=tools, schema=schema, max_tokens=max_tokens, temperature=temperature
        )
        if self._source and (match := self._source.find_reply(request, trace)):
            reply, exchange = match
            input_tokens, output_tokens = exchange.input_tokens, exchange.output_tokens
            trace.add_event(
                ModelCallEvent(
                    role=role, model=model, input_tokens=input_tokens, output_tokens=output_tokens, is_reused=True
                )
            )
        elif schema and schema is self._optional_schema:
            raise ModelCallError("the request is optional, and has no recorded reply")
        else:
            reply = await self._client.complete_chat(
                role,
                model,
                messages,
                trace=trace,
                tools=tools,
                schema=schema,
                max_tokens=max_tokens,
                temperature=temperature,
                on_text=on_text,
            )
        # Nothing is awaited between the event of a reply and its return.
        call = trace.events[-1]
        assert isinstance(call, ModelCallEvent)
        self._recorder.add_exchange(request, reply, call)
        return reply
