"""Measures which of the server's tools a run exercised, in its check or in its conversations."""

from collections.abc import Mapping
from itertools import chain

from pydantic import BaseModel, computed_field
from sqlalchemy import ColumnElement, exists, select

from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.check_results import FeatureCoverage
from hubbub.schemas.events import ConversationKind

_FEATURE_NOUNS = {"resources": "resource", "templates": "resource template", "prompts": "prompt"}


class ToolCoverage(BaseModel):
    listed_count: int = 0
    """The tools that the server lists."""
    excluded_count: int = 0
    """The listed tools that `server.tools` or `server.exclude_tools` leaves out."""
    callable_count: int = 0
    """The listed tools that probes were permitted to call, or that a fixed call or a conversation used."""
    exercised_count: int = 0
    """The listed tools with at least one successful call."""
    untested_features: list[str] = []
    """The capabilities that the server declares and whose items the check could not list."""
    features: dict[str, FeatureCoverage] = {}
    """The coverage of `resources`, `templates` and `prompts`, for each one that has items."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def statement(self) -> str:
        """For example "12 of 28 tools exercised; 3 of 3 resources read; prompts not tested"."""
        text = f"{self.exercised_count:,} of {format_count(self.listed_count, 'tool')} exercised"
        skipped_count = self.listed_count - self.excluded_count - self.callable_count
        counts = {"excluded by the suite": self.excluded_count, "skipped by probes": skipped_count}
        if details := [f"{count:,} {label}" for label, count in counts.items() if count]:
            text += f" ({', '.join(details)})"
        if not self.listed_count:
            text = "no tools exercised"
        if feature_counts := [
            f"{feature.read_count:,} of {format_count(feature.listed_count, noun)}"
            for name, noun in _FEATURE_NOUNS.items()
            if (feature := self.features.get(name))
        ]:
            text += f"; {', '.join(feature_counts)} read"
        return f"{text}; {' and '.join(self.untested_features)} not tested" if self.untested_features else text


def measure_coverage(session: Session, run: RunRow, conversation_tools: Mapping[str, bool]) -> ToolCoverage:
    """`conversation_tools` has each tool that conversations called, and whether a call had the status `ok`."""
    if not (check_result := run.checked):
        return ToolCoverage()
    offered = set(check_result.tools_by_name)
    listed_count = len(check_result.listed_tool_names)
    exercised = offered & check_result.succeeded_tool_names
    exercised |= {
        tool for tool in offered - exercised if conversation_tools.get(tool) and has_successful_call(session, run, tool)
    }
    skipped = check_result.skipped_tool_names
    return ToolCoverage(
        listed_count=listed_count,
        excluded_count=listed_count - len(offered),
        callable_count=len(offered - skipped | exercised | offered.intersection(conversation_tools)),
        exercised_count=len(exercised),
        untested_features=[
            name
            for name in ("resources", "prompts")
            if name in (check_result.capabilities or ()) and name not in check_result.features
        ],
        features={name: feature for name, feature in check_result.features.items() if feature.listed_count},
    )


def has_only_failed_calls(session: Session, run: RunRow) -> bool:
    """Whether the goals' conversations called tools, and no call succeeded."""
    error_as_success = select(DetectionRow.conversation_id, DetectionRow.tool).where(
        _build_error_as_success_condition(run)
    )
    unflagged_failures = {(conversation_id, tool) for conversation_id, tool in session.execute(error_as_success)}
    query = select(ConversationRow.id, ConversationRow.calls).where(
        ConversationRow.run_id == run.id, ConversationRow.kind == ConversationKind.SWARM, ConversationRow.call_count > 0
    )
    has_calls = False
    with session.connection().execute(query.execution_options(yield_per=100)) as rows:
        for conversation_id, calls in rows:
            has_calls = True
            if any(status == "ok" and (conversation_id, tool) not in unflagged_failures for tool, status, *_ in calls):
                return False
    return has_calls


def has_successful_call(session: Session, run: RunRow, tool: str) -> bool:
    """Whether `tool` succeeded in a conversation where it did not also report a failure as a success."""
    error_as_success = exists().where(
        _build_error_as_success_condition(run),
        DetectionRow.tool == tool,
        DetectionRow.conversation_id == ConversationRow.id,
    )
    query = select(ConversationRow.calls).where(
        ConversationRow.run_id == run.id,
        ConversationRow.kind.not_in(ConversationKind.PROBE_KINDS),
        ConversationRow.tools.contains(f"\n{tool}\n", autoescape=True),
        ~error_as_success,
    )
    with session.connection().execute(query.execution_options(yield_per=100)) as rows:
        return any(call[:2] == [tool, "ok"] for call in chain.from_iterable(rows.scalars()))


def _build_error_as_success_condition(run: RunRow) -> ColumnElement[bool]:
    return (DetectionRow.run_id == run.id) & (DetectionRow.kind == "error-as-success")
