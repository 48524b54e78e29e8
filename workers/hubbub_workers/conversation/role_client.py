"""Binds a model client to a role, a model and a trace."""

from dataclasses import dataclass

from pydantic import BaseModel

from hubbub import Json
from hubbub.schemas.events import ModelRole
from hubbub.schemas.suite.suite import LOCAL_MODEL
from hubbub.schemas.trace import Trace
from hubbub_workers.llm import ModelClient


@dataclass
class RoleModelClient:
    """The model for one role in one conversation."""

    models: ModelClient
    role: ModelRole
    model: str
    trace: Trace

    @property
    def is_local(self) -> bool:
        """The built-in model is too small for its ratings and verdicts to be relied on."""
        return self.model == LOCAL_MODEL

    async def request_structured[T: BaseModel](
        self, system_prompt: str, user_prompt: str, response_type: type[T], *, max_tokens: int
    ) -> T:
        messages: list[Json] = [{"role": "system", "content": system_prompt}, {"role": "user", "content": user_prompt}]
        return await self.models.complete_structured(
            self.role, self.model, messages, response_type, trace=self.trace, max_tokens=max_tokens
        )
