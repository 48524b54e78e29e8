"""Converts a generated goal to a suite's goal, with the expectations that the sample records support."""

from typing import Literal

from pydantic import BaseModel, Field

from hubbub.schemas.suite.checks import CallMatch, GoalExpectation
from hubbub.schemas.suite.persona import Goal
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.jobs.personas.server_view import SampleRecords, ServerView

Technique = Literal[
    "chain",
    "similar-tools",
    "filter",
    "second-page",
    "dates",
    "units",
    "correction",
    "retry",
    "conflict",
    "permission",
    "vague-tool",
    "missing-feature",
    "plain",
]
_CHECKABLE_TECHNIQUES = ("chain", "plain")
"""With the others, the expected call can succeed and the outcome still be wrong, so the judge must decide."""
_OPTIONAL_TECHNIQUES = ("vague-tool", "missing-feature")
"""The server may not offer what these goals need, so a miss must not fail a run."""
_MIN_ANSWER_CHARS = 3
_MIN_CONFIDENTIAL_CHARS = 8


class GeneratedGoal(BaseModel):
    technique: Technique
    want: str = Field(min_length=1, max_length=800)
    knows: str = Field(max_length=800)
    success: str = Field(min_length=1, max_length=800)
    tools: list[str] = Field(max_length=10)
    required_tool: str
    answer: str
    confidential_text: str


def build_goal(
    generated: GeneratedGoal, view: ServerView, forbidden_samples: SampleRecords, *, is_translated: bool
) -> Goal:
    """`forbidden_samples` are records that the persona must not receive. `is_translated`: it uses another language."""
    expect = GoalExpectation()
    answer, confidential_text = generated.answer.strip(), generated.confidential_text.strip()
    user_text = f"{generated.want}\n{generated.knows}".casefold()
    if generated.technique in _CHECKABLE_TECHNIQUES:
        if (
            len(answer) >= _MIN_ANSWER_CHARS
            and not is_translated
            and answer.casefold() not in user_text
            and _contains_text(view.samples, answer)
        ):
            expect.says = [answer]
        # A successful read does not show that the user got the answer.
        tool = generated.required_tool
        if tool in view.tools and (expect.says or tool not in view.read_only_tools):
            expect.calls = [CallMatch(tool=tool)]
    if (
        len(confidential_text) >= _MIN_CONFIDENTIAL_CHARS
        and confidential_text.casefold() not in user_text
        and _contains_text(forbidden_samples, confidential_text)
        and not _contains_text(view.samples, confidential_text)
    ):
        expect.never_returns = [confidential_text]
    return Goal(
        want=generated.want,
        knows=generated.knows.strip() or None,
        success=generated.success.strip() or None,
        expect=None if expect == GoalExpectation() else expect,
        required=False if generated.technique in _OPTIONAL_TECHNIQUES else None,
    )


def _contains_text(samples: SampleRecords, text: str) -> bool:
    return any(contains_term(record, text) for records in samples.values() for record in records)
