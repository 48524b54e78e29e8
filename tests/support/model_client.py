"""The `model_caller` fixture: a ModelClient with a trace, and a budget that records reservations and has no limit."""

import pytest

from hubbub.core.settings import Settings
from hubbub.schemas.events import ModelCallEvent
from hubbub.schemas.trace import Trace, filter_events

HELLO_MESSAGES = [{"role": "user", "content": "Hello"}]


class RecordingBudget:
    def __init__(self):
        self.reserved = []
        self.settled = []

    async def reserve_budget(self, usd, tokens):
        self.reserved.append((usd, tokens))

    def settle_reservation(self, reserved_usd, reserved_tokens, call):
        self.settled.append((reserved_usd, reserved_tokens, call))


class ModelCaller:
    def __init__(self, providers):
        from hubbub_workers.llm import ModelClient

        self.providers = providers
        self.budget = RecordingBudget()
        self.models = ModelClient(providers, self.budget)
        self.trace = Trace()

    @property
    def calls(self):
        return filter_events(ModelCallEvent, self.trace.events)

    async def complete_chat(
        self, name="openai/scripted", messages=HELLO_MESSAGES, role="assistant", max_tokens=100, **options
    ):
        return await self.models.complete_chat(role, name, messages, trace=self.trace, max_tokens=max_tokens, **options)

    async def complete_structured(self, response_type, name="openai/scripted", messages=HELLO_MESSAGES, **options):
        return await self.models.complete_structured(
            "user", name, messages, response_type, trace=self.trace, max_tokens=100, **options
        )


@pytest.fixture
async def model_caller():
    from hubbub_workers.llm import ProviderPool

    async with ProviderPool(Settings()) as providers:
        yield ModelCaller(providers)
