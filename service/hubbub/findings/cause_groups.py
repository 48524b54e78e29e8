"""A run's detections grouped by fingerprint, and the rules for when two groups have one cause."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Select, case, func, select

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection
from hubbub.schemas.diagnoses import JUDGED_KEY_PREFIX
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.experiments import Hypothesis

_IS_ORIGINAL = DetectionRow.theme_fingerprint == DetectionRow.root_fingerprint
EXAMPLE_CONVERSATION_ID = func.coalesce(
    func.min(case((_IS_ORIGINAL, DetectionRow.conversation_id))), func.min(DetectionRow.conversation_id)
)
"""An SQL aggregate. It prefers a conversation whose detection was not merged from another fingerprint."""
_MAX_SCANNED_DETECTIONS = 200
_TRACE_RANKS = {ConversationKind.CHECK: 0, ConversationKind.REPLAY: 1}
SYMPTOM_KINDS_BY_CAUSE = {
    "undocumented-format": ("bad-arguments", "unhelpful-error", "valid-input-rejected", "call-loop"),
    "missing-identifier": ("bad-arguments", "call-loop"),
    "ambiguous-tools": ("wrong-tool",),
    "pagination-broken": ("call-loop",),
}


@dataclass
class CauseGroup:
    example: Detection
    conversation_count: int = 0
    in_check: bool = False

    @property
    def fingerprint(self) -> str:
        return self.example.fingerprint

    @property
    def key(self) -> str:
        return self.example.key.removeprefix(JUDGED_KEY_PREFIX)

    @property
    def is_judged(self) -> bool:
        """Whether only the judge's hypotheses show it."""
        return self.example.judge_hypothesis is not None

    @cached_property
    def tools(self) -> set[str]:
        example, judged = self.example, self.example.judge_hypothesis
        names = [example.tool, *([judged.tool, judged.other_tool] if judged else [])]
        if example.kind in ("ambiguous-tools", "wrong-tool"):
            names += self.key.split(":")
        return set(filter(None, names)).union(*(hypothesis.tools for hypothesis in example.hypotheses))

    @cached_property
    def arguments(self) -> set[str]:
        """The arguments that it concerns, and the other parts of its key. Empty if it concerns the whole tool."""
        if self.example.hypotheses:
            return set[str]().union(*(hypothesis.arguments for hypothesis in self.example.hypotheses))
        return set(filter(None, self.key.split(":")))

    def get_precedence(self) -> tuple[bool, bool, int, str]:
        """Of several groups with one cause, the lowest gives the finding its identity."""
        return self.is_judged, not self.in_check, -self.conversation_count, self.fingerprint

    def has_same_cause(self, other: CauseGroup) -> bool:
        kind = self.example.kind
        if kind != other.example.kind:
            return False
        if kind == "missing-capability":
            (operation, _, own), (other_operation, _, others) = self.key.partition(":"), other.key.partition(":")
            qualifiers, other_qualifiers = set(own.split()), set(others.split())
            return operation == other_operation and (qualifiers <= other_qualifiers or other_qualifiers <= qualifiers)
        if kind == "ambiguous-tools":
            return self.tools <= other.tools
        return self._concerns_subject(
            other.tools if other.example.hypotheses else {other.example.tool}, other.arguments
        )

    def is_symptom_of(self, cause: CauseGroup) -> bool:
        if self.in_check or self.example.kind not in SYMPTOM_KINDS_BY_CAUSE.get(cause.example.kind, ()):
            return False
        if self.example.kind == "wrong-tool":
            return bool(self.example.tool) and (self.tools <= cause.tools or self._is_forbidden_call_in(cause.tools))
        if self.example.kind == "bad-arguments":
            return self._concerns_subject(cause.tools, cause.arguments)
        return self.example.tool in cause.tools

    def is_tested_by(self, hypothesis: Hypothesis) -> bool:
        return self.example.kind == hypothesis.kind and self._concerns_subject(hypothesis.tools, hypothesis.arguments)

    def _is_forbidden_call_in(self, tools: set[str]) -> bool:
        """With a goal, a `wrong-tool` detection names only the tool that must not be called."""
        return bool(self.example.goal) and self.example.tool in tools

    def _concerns_subject(self, tools: Set[str | None], arguments: set[str]) -> bool:
        has_common_argument = not (self.arguments and arguments) or not self.arguments.isdisjoint(arguments)
        return self.example.tool in tools and has_common_argument


def load_cause_groups(session: Session, run_id: str) -> list[CauseGroup]:
    """Return the groups in order of precedence. Notes, consequences and themed detections are in none."""
    conditions = (DetectionRow.run_id == run_id, ~DetectionRow.is_consequence, DetectionRow.category.is_(None))
    keys = (DetectionRow.root_fingerprint, ConversationRow.kind)
    query = select(*keys, EXAMPLE_CONVERSATION_ID, func.count(DetectionRow.conversation_id.distinct()))
    rows = session.execute(query.join_from(DetectionRow, ConversationRow).where(*conditions).group_by(*keys)).all()
    groups: dict[str, CauseGroup] = {}
    for fingerprint, kind, conversation_id, count in sorted(rows, key=lambda row: _TRACE_RANKS.get(row[1], 2)):
        if fingerprint not in groups:
            same_group = select(DetectionRow.body).where(*conditions, DetectionRow.root_fingerprint == fingerprint)
            groups[fingerprint] = _load_group(session, same_group.order_by(~_IS_ORIGINAL), conversation_id)
            groups[fingerprint].in_check = kind == ConversationKind.CHECK
        if kind in ConversationKind.USER_AND_PROMPT_KINDS:
            groups[fingerprint].conversation_count += count
    return sorted((each for each in groups.values() if each.example.severity != "note"), key=CauseGroup.get_precedence)


def _load_group(session: Session, query: Select[Json], conversation_id: str) -> CauseGroup:
    """Take the example from `conversation_id`, unless it is a note and another trace proves the design problem."""
    body = session.scalars(query.where(DetectionRow.conversation_id == conversation_id).limit(1)).one()
    if body["severity"] == "note" and body["kind"] in finding_kinds.DESIGN_KINDS:
        bodies = session.scalars(query.limit(_MAX_SCANNED_DETECTIONS)).all()
        body = next((other for other in bodies if other["severity"] != "note"), body)
    return CauseGroup(Detection.from_stored_json(body))
