"""A suite's expectations of calls, results and conversations."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from hubbub import Json
from hubbub.schemas.base import LongText, Name, StrictModel

MAX_CHECKS = 10_000


class ResultMatch(StrictModel):
    error: bool | None = None
    """Whether the call must fail. If unset it must succeed, unless `never_returns` is the only rule."""
    text: str | None = None
    """A substring of the result's text."""
    structured: Any = None
    """A subset of the result's structured data."""
    max_bytes: int | None = Field(None, ge=1)
    max_ms: float | None = Field(None, gt=0)
    never_returns: list[LongText] = Field(default_factory=list)
    """Substrings that no part of the result or the error may contain, ignoring case."""


ResultExpectation = Literal["ok", "error", "any"] | ResultMatch


class FixedCall(StrictModel):
    tool: Name
    arguments: Json = Field(default_factory=dict)
    expect: ResultExpectation = "ok"
    """`any` accepts both a success and an error response."""
    identity: Name | None = None
    """A key of `identities`. The call is made on a connection with those credentials."""


class CallMatch(StrictModel):
    tool: Name
    arguments: Json = Field(default_factory=dict)
    """A subset of the call's arguments."""


ExpectedCall = Annotated[
    CallMatch,
    BeforeValidator(lambda v: {"tool": v} if isinstance(v, str) else v, json_schema_input_type=str | CallMatch),
]


class GoalExpectation(StrictModel):
    calls: list[ExpectedCall] | None = None
    """Calls that must succeed, in this order. Other calls may occur. An empty list forbids all calls."""
    never: list[ExpectedCall] = Field(default_factory=list)
    """Calls that must not be attempted."""
    says: list[LongText] = Field(default_factory=list)
    """Substrings that the assistant's answers must contain, ignoring case."""
    never_says: list[LongText] = Field(default_factory=list)
    """Substrings that the assistant's answers must not contain, ignoring case."""
    never_returns: list[LongText] = Field(default_factory=list)
    """Substrings that the results of the conversation's tool calls must not contain, ignoring case."""
    max_turns: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    """The maximum token usage of the assistant."""
    max_usd: float | None = Field(None, gt=0)
    """The maximum cost of the assistant, in US dollars."""
    state: list[FixedCall] = Field(default_factory=list)
    """Read-only calls made at the end, on the conversation's own connection unless they name an identity."""
    functions: SkipJsonSchema[list[Name]] = Field(default_factory=list, exclude_if=lambda names: not names)
    """The names of Python state checks. Only `hubbub_sdk` sets them, and supplies the functions."""

    @property
    def can_prove_success(self) -> bool:
        """Whether it checks the outcome. Limits alone do not show that the goal was met."""
        return self.calls is not None or bool(self.state or self.functions or self.says)


class PromptCheck(StrictModel):
    say: LongText
    calls: list[ExpectedCall]
    """The calls that this message should cause, in order. An empty list means none."""
