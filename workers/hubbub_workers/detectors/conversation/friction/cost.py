"""Measures the cost of the steps that a design problem wasted."""

from collections.abc import Sequence

from hubbub.schemas.events import ModelCallEvent
from hubbub.schemas.friction import FrictionCost
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex


def measure_cost(
    conversation: ConversationIndex, wasted_steps: Sequence[AssistantStep], last_step: AssistantStep
) -> FrictionCost:
    """`last_step` ended the workaround. Parallel calls share the tokens of their model call equally."""
    model_calls = [call for call in conversation.get_events(ModelCallEvent) if call.role == "assistant"]
    token_count = 0.0
    for step in wasted_steps:
        message = step.assistant_message
        if model_call := next((call for call in reversed(model_calls) if call.seq < message.seq), None):
            token_count += (model_call.input_tokens + model_call.output_tokens) / len(message.calls)
    turn_count = last_step.result.turn - wasted_steps[0].result.turn
    return FrictionCost(calls=len(wasted_steps), tokens=round(token_count), turns=turn_count)
