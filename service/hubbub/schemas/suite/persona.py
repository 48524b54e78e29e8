"""Personas and their goals."""

from typing import Literal

from pydantic import Field

from hubbub.schemas.base import LongText, Name, StrictModel
from hubbub.schemas.suite.checks import FixedCall, GoalExpectation


class Goal(StrictModel):
    want: LongText
    knows: LongText | None = None
    """Facts that the user can give when asked."""
    success: LongText | None = None
    """The judge's success criterion. It is not shown to the simulated user."""
    expect: GoalExpectation | None = None
    """Checks that decide the outcome instead of the judge."""
    required: bool | None = None
    """`true`: any failure fails the run. `false`: none does. Unset: the run fails if `expect` is never met."""
    setup: list[FixedCall] = Field(default_factory=list)
    """Calls made before each conversation of this goal, after those of `server.setup`."""
    teardown: list[FixedCall] = Field(default_factory=list)
    """Calls made after each conversation of this goal, before those of `server.teardown`."""


class Persona(StrictModel):
    name: Name
    about: LongText
    behaviours: list[LongText] = Field(default_factory=list, max_length=20)
    """Any of terse, vague, typos, digresses, changes-mind, blunt and asks-for-more, or your own words."""
    language: Name | None = None
    patience: int = Field(3, ge=1, le=100)
    """The user gives up after this many consecutive turns rated 1 or 2."""
    approvals: Literal["approve", "review", "decline", "typo"] = "approve"
    """The response to a client's approval dialog. `review` declines a wrong action. `typo` edits an argument, if the
    client allows editing."""
    identity: Name | None = None
    """A key of `identities`. The persona connects with those credentials."""
    env: dict[str, str] = Field(default_factory=dict)
    """The persona's own credentials, which override those of the server and the identity."""
    headers: dict[str, str] = Field(default_factory=dict)
    goals: list[Goal] = Field(min_length=1, max_length=200)
