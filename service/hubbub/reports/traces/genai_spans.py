"""Builds a conversation's span tree, following the OpenTelemetry semantic conventions for generative AI."""

from typing import Any

from hubbub import Json
from hubbub.core.json_codec import encode_json, format_json
from hubbub.reports.traces.mcp_spans import iter_request_spans
from hubbub.reports.traces.records import SpanNode, TraceRecord
from hubbub.schemas.events import (
    AssistantMessageEvent,
    EndedEvent,
    ModelCallEvent,
    RatingEvent,
    ToolResultEvent,
    ToolsOfferedEvent,
    TraceEvent,
    UserMessageEvent,
    VerdictEvent,
)
from hubbub.schemas.suite.suite import LOCAL_MODEL
from hubbub.schemas.trace import parse_tool_arguments

_OTEL_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""The providers whose OpenTelemetry name differs from litellm's."""


def build_span_tree(record: TraceRecord) -> SpanNode:
    tree = _SpanTreeBuilder(record)
    for event in record.events:
        tree.handle_event(event)
    for turn, span in iter_request_spans(record.events):
        tree.add_span(span, turn)
    return tree.root


class _SpanTreeBuilder:
    def __init__(self, record: TraceRecord) -> None:
        self._conversation = conversation = record.conversation
        attributes = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": conversation.kind}
        attributes |= {"hubbub.goal": conversation.goal, "hubbub.outcome": conversation.outcome}
        self.root = SpanNode(
            name=f"invoke_workflow {conversation.kind}", start=0, end=record.events[-1].at, attributes=attributes
        )
        self._turns: dict[int, SpanNode] = {}
        self._history: list[Json] = []
        self._tools: str | None = None
        self._last_assistant_span: SpanNode | None = None

    def add_span(self, span: SpanNode, turn: int) -> None:
        parent = self._turns.get(turn, self.root)
        parent.children.append(span)
        parent.end = max(parent.end, span.end)

    def handle_event(self, event: TraceEvent) -> None:
        match event:
            case ToolsOfferedEvent():
                self._tools = _encode_json_text([{"type": "function", **tool["function"]} for tool in event.tools])
            case UserMessageEvent():
                self._handle_user_message(event)
            case ModelCallEvent():
                self._handle_model_call(event)
            case AssistantMessageEvent():
                self._handle_assistant_message(event)
            case ToolResultEvent():
                self._handle_tool_result(event)
            case RatingEvent():
                self._handle_rating(event)
            case VerdictEvent():
                self.root.scores = [_build_evaluation_attributes("outcome", "label", event.outcome, event)]
            case EndedEvent():
                self.root.attributes["hubbub.ending"] = event.ending
                self.root.error = (event.blame, event.detail) if event.blame else None

    def _handle_user_message(self, event: UserMessageEvent) -> None:
        self._history.append({"role": "user", "parts": [{"type": "text", "content": event.text}]})
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": self._conversation.client,
            "gen_ai.provider.name": _split_model_name(self._conversation.model or "")[0],
            "gen_ai.input.messages": _encode_json_text(self._history[-1:]),
            "gen_ai.tool.definitions": self._tools,
            "hubbub.turn": event.turn,
        }
        span = SpanNode(
            name=f"invoke_agent {self._conversation.client}", start=event.at, end=event.at, attributes=attributes
        )
        self.add_span(span, 0)
        self._turns[event.turn] = span
        self.root.attributes.setdefault("gen_ai.input.messages", attributes["gen_ai.input.messages"])

    def _handle_model_call(self, call: ModelCallEvent) -> None:
        span = _build_chat_span(call)
        if call.is_reused:
            # No provider was called, so a backend must not add these tokens to its usage.
            span.attributes = {key: value for key, value in span.attributes.items() if ".usage." not in key}
            span.attributes["hubbub.reused"] = True
        if call.role == "assistant":
            span.attributes["gen_ai.input.messages"] = _encode_json_text(self._history)
            self._last_assistant_span = span
        self.add_span(span, call.turn if call.role == "assistant" else 0)

    def _handle_assistant_message(self, event: AssistantMessageEvent) -> None:
        parts: list[Json] = [{"type": "text", "content": event.text}] if event.text else []
        for call in event.calls:
            arguments = parse_tool_arguments(call.arguments)
            exported_arguments = call.arguments if arguments is None else arguments
            parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": exported_arguments})
        self._history.append({"role": "assistant", "parts": parts})
        output = _encode_json_text([self._history[-1] | {"finish_reason": "tool_call" if event.calls else "stop"}])
        for span in filter(None, (self._last_assistant_span, self._turns.get(event.turn), self.root)):
            span.attributes["gen_ai.output.messages"] = output

    def _handle_tool_result(self, event: ToolResultEvent) -> None:
        """Add a span for a call that never reached the tested server, since it has no MCP span."""
        response = {"type": "tool_call_response", "id": event.call_id, "response": event.text}
        self._history.append({"role": "tool", "parts": [response]})
        if event.status == "sent":
            return
        name = event.tool or event.other_tool or event.name
        has_succeeded = event.status in ("rival", "built-in") or event.other_status == "ok"
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": event.call_id,
            "gen_ai.tool.call.result": event.text if has_succeeded else None,
        }
        span = SpanNode(name=f"execute_tool {name}", start=event.at, end=event.at, attributes=attributes)
        span.error = None if has_succeeded else (event.status, event.text)
        self.add_span(span, event.turn)

    def _handle_rating(self, event: RatingEvent) -> None:
        if turn := self._turns.get(event.turn):
            turn.scores = [_build_evaluation_attributes("rating", "value", float(event.rating), event)]
            turn.attributes |= {"hubbub.rating": event.rating, "hubbub.rated_by": event.by}


def _build_chat_span(call: ModelCallEvent) -> SpanNode:
    provider, model = _split_model_name(call.model)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": call.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": call.cached_tokens,
        "gen_ai.usage.output_tokens": call.output_tokens,
        "hubbub.role": call.role,
        # The conventions have no attribute for cost.
        "langfuse.observation.cost_details": None if call.usd is None else format_json({"total": call.usd}),
    }
    span = SpanNode(name=f"chat {model}", start=call.at - call.ms, end=call.at, attributes=attributes, remote=True)
    span.error = (call.refused or "_OTHER", call.error) if call.error else None
    return span


def _build_evaluation_attributes(
    name: str, score_type: str, score: str | float, event: RatingEvent | VerdictEvent
) -> Json:
    return {
        "gen_ai.evaluation.name": name,
        f"gen_ai.evaluation.score.{score_type}": score,
        "gen_ai.evaluation.explanation": event.reason,
        "hubbub.by": event.by,
        "hubbub.rough": event.rough,
    }


def _split_model_name(name: str) -> tuple[str, str]:
    """Return the OpenTelemetry provider name and the model name."""
    prefix, slash, model = name.partition("/")
    if slash:
        return _OTEL_PROVIDER_NAMES.get(prefix, prefix), model
    return LOCAL_MODEL if name == LOCAL_MODEL else "litellm", name


def _encode_json_text(value: Any) -> str:
    return encode_json(value).decode()
