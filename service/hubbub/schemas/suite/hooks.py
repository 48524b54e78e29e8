"""Hooks: commands and POST requests that run before and after a run and each of its conversations."""

from collections.abc import Iterator
from typing import Literal, Self, get_args

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from hubbub.core.http import find_url_error
from hubbub.schemas.base import StrictModel
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, PORT, contains_placeholder, fill_with_sample_values

HookStage = Literal["before_run", "before_conversation", "after_conversation", "after_run"]
HOOK_STAGES: tuple[HookStage, ...] = get_args(HookStage)
MAX_HOOKS_PER_STAGE = 20


class Hook(StrictModel):
    command: list[str] | None = Field(None, min_length=1)
    """The program and its arguments. They are not passed through a shell."""
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    """Receives a POST, and must answer with a 2xx status."""
    headers: dict[str, str] = Field(default_factory=dict)
    function: SkipJsonSchema[str | None] = Field(None, exclude_if=lambda name: name is None)
    """The name of a Python function. Only `hubbub_sdk` sets it, and supplies the function."""
    timeout: float = Field(60, gt=0, le=3600)
    """In seconds."""
    shared: bool | None = None
    """Whether a conversation hook changes state that conversations share. By default, true unless it uses a
    `${hubbub.*}` placeholder."""

    @model_validator(mode="after")
    def _validate_single_action(self) -> Self:
        if [self.command, self.url, self.function].count(None) != 2:
            raise ValueError("give exactly one of command and url")
        if self.url is not None and (self.env or self.cwd):
            raise ValueError("env and cwd apply only to a hook with a command")
        if self.command and self.headers:
            raise ValueError("headers apply only to a hook with a url")
        if (
            self.url is not None
            and "***" not in self.url
            and (error := find_url_error(fill_with_sample_values(self.url)))
        ):
            raise ValueError(error)
        return self

    @property
    def uses_port(self) -> bool:
        return contains_placeholder(self, PORT)

    @property
    def is_shared(self) -> bool:
        if self.shared is not None:
            return self.shared
        return not (self.uses_port or contains_placeholder(self, CONVERSATION_ID))


class Hooks(StrictModel):
    before_run: list[Hook] = Field(default_factory=list, max_length=MAX_HOOKS_PER_STAGE)
    before_conversation: list[Hook] = Field(default_factory=list, max_length=MAX_HOOKS_PER_STAGE)
    after_conversation: list[Hook] = Field(default_factory=list, max_length=MAX_HOOKS_PER_STAGE)
    after_run: list[Hook] = Field(default_factory=list, max_length=MAX_HOOKS_PER_STAGE)

    @model_validator(mode="after")
    def _validate_run_hooks(self) -> Self:
        for placeholder in (PORT, CONVERSATION_ID):
            if contains_placeholder([self.before_run, self.after_run], placeholder):
                raise ValueError(f"{placeholder} has no value in before_run and after_run; use a conversation hook")
        return self

    def get_stage(self, stage: HookStage) -> list[Hook]:
        hooks: list[Hook] = getattr(self, stage)
        return hooks

    def iter_hooks(self) -> Iterator[tuple[HookStage, Hook]]:
        return ((stage, hook) for stage in HOOK_STAGES for hook in self.get_stage(stage))

    @property
    def is_empty(self) -> bool:
        return not any(self.iter_hooks())

    @property
    def resets_shared_state(self) -> bool:
        return any(hook.is_shared for hook in (*self.before_conversation, *self.after_conversation))
