"""Aggregates a run's detections into findings. Counting is done in SQL, so only a few examples are loaded."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, func, or_, select

from hubbub.core.identifiers import compute_fingerprint
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow, ThemeRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.categories import CATEGORIES, compute_overflow_fingerprint, get_category_name
from hubbub.findings.cause_groups import EXAMPLE_CONVERSATION_ID
from hubbub.findings.cause_reviews import apply_cause_review, apply_cause_trial, load_cause_reviews, load_cause_trials
from hubbub.findings.exposure import COUNTED_CONVERSATION_CONDITION, RunExposure, Segment
from hubbub.findings.friction_costs import sum_friction_costs
from hubbub.findings.grouping import apply_members
from hubbub.findings.ranking import compute_finding_weight, get_severity_rank
from hubbub.findings.segments import find_segment_associations
from hubbub.findings.untested import remove_exercised_tools
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Evidence, Finding, FindingMember
from hubbub.schemas.rates import Rate

MAX_EXAMPLES = 5
MIN_SPORADIC_SHARE = 0.02
"""Sporadic detections become a finding in at least two conversations and this share of the exposed ones."""


@dataclass
class DetectionExample:
    detection: Detection
    conversation: str
    kind: ConversationKind

    def get_sort_key(self) -> tuple[bool, int, bool, bool, int]:
        """The example that sorts first supplies the finding's title, detail and fix."""
        return (
            self.detection.is_merged,
            get_severity_rank(self.detection.severity),
            self.kind != ConversationKind.CHECK,
            self.kind != ConversationKind.REPLAY,
            -len(self.detection.clients),
        )

    def build_evidence(self, events: list[int]) -> Evidence:
        return Evidence(conversation=self.conversation, kind=self.kind, client=self.detection.clients[0], events=events)


@dataclass
class FindingCounts:
    examples: list[DetectionExample] = field(default_factory=list)
    affected: Counter[Segment] = field(default_factory=Counter)
    unexposed: Counter[Segment] = field(default_factory=Counter)
    """Affected conversations that the exposure does not count, such as those whose call was never sent."""
    reused_affected: Counter[Segment] = field(default_factory=Counter)
    reused_unexposed: Counter[Segment] = field(default_factory=Counter)
    """The parts of `affected` and `unexposed` that an incremental run reused."""
    sums: Counter[str] = field(default_factory=Counter)
    candidates: dict[str, list[str]] = field(default_factory=dict)
    """The ids of conversations that can serve as examples, by client."""
    quotes: list[str] = field(default_factory=list)


def compute_finding_id(slug: str, fingerprint: str) -> str:
    return compute_fingerprint(slug, fingerprint)[:10]


def aggregate_findings(session: Session, run: RunRow) -> list[Finding]:
    """Compute the run's findings from its stored detections, without state or history."""
    if not (counts_by_fingerprint := _collect_finding_counts(session, run)):
        return []
    exposure = RunExposure(session, run.id, include_reused=True)
    new_exposure = RunExposure(session, run.id) if run.incremental else None
    slug = session.get_one(ProjectRow, run.project_id).slug
    themes = select(ThemeRow.fingerprint, ThemeRow.title).where(ThemeRow.project_id == run.project_id)
    theme_titles = dict(session.execute(themes.where(ThemeRow.fingerprint.in_(counts_by_fingerprint))).all())
    findings, costs = [], sum_friction_costs(session, run.id)
    reviews, trials = load_cause_reviews(session, run.id), load_cause_trials(session, run.id)
    for fingerprint, counts in counts_by_fingerprint.items():
        counts.examples.sort(key=DetectionExample.get_sort_key)
        primary = counts.examples[0].detection
        _apply_category_title(primary, fingerprint, theme_titles)
        if primary.untested_tools:
            remove_exercised_tools(session, run, exposure.called_tools, primary)
            if not primary.untested_tools:
                continue
        finding = _build_finding(
            counts, exposure, new_exposure, id=compute_finding_id(slug, fingerprint), fingerprint=fingerprint, run=run
        )
        if (
            finding.in_check
            or counts.sums["non_sporadic"]
            or finding.affected.count >= max(2, finding.affected.of * MIN_SPORADIC_SHARE)
        ):
            finding.cost = costs.get(fingerprint)
            if primary.judge_hypothesis:
                apply_cause_review(finding, reviews.get(primary.fingerprint))
            if finding.confidence == "judged" and (trial := trials.get(finding.id)):
                apply_cause_trial(finding, trial)
            finding.weight = compute_finding_weight(finding, exposure.total)
            findings.append(finding)
    return findings


def _collect_finding_counts(session: Session, run: RunRow) -> dict[str, FindingCounts]:
    counts_by_fingerprint: dict[str, FindingCounts] = defaultdict(FindingCounts)
    for row in session.connection().execute(_build_counts_query(run.id)):
        counts, segment = counts_by_fingerprint[row.finding], (row.client, row.model, row.persona)
        counts.affected[segment], counts.unexposed[segment] = row.affected, row.unexposed
        counts.reused_affected[segment], counts.reused_unexposed[segment] = row.reused_affected, row.reused_unexposed
        counts.sums.update(
            {name: getattr(row, name) for name in ("non_sporadic", "hurt", "failed_goals", "low_ratings")}
        )
        counts.candidates.setdefault(row.client, []).extend({row.first: 0, row.last: 0})
    cause_example_ids = _select_cause_example_ids(session, run.id) if counts_by_fingerprint else {}
    for fingerprint, counts in counts_by_fingerprint.items():
        ids = [ids[0] for ids in counts.candidates.values()] + cause_example_ids.get(fingerprint, [])
        ids += [other for ids in counts.candidates.values() for other in ids[1:]][:MAX_EXAMPLES]
        example_conditions = (DetectionRow.finding == fingerprint, DetectionRow.conversation_id.in_(ids))
        counts.examples = [example for _, example in _load_examples(session, run.id, *example_conditions)]
        counts.quotes = _load_quotes(session, run.id, fingerprint)
    probe_trace_ids = select(ConversationRow.id).where(
        ConversationRow.run_id == run.id, ConversationRow.kind.not_in(ConversationKind.USER_AND_PROMPT_KINDS)
    )
    for fingerprint, example in _load_examples(session, run.id, DetectionRow.conversation_id.in_(probe_trace_ids)):
        # A replay only confirms findings from conversations. It never creates one.
        if example.kind == ConversationKind.CHECK or counts_by_fingerprint[fingerprint].affected:
            counts_by_fingerprint[fingerprint].examples.append(example)
    return {fingerprint: counts for fingerprint, counts in counts_by_fingerprint.items() if counts.examples}


def _select_cause_example_ids(session: Session, run_id: str) -> dict[str, list[str]]:
    """Return one conversation id for each tool and client in which the cause itself occurred, by finding."""
    query = select(DetectionRow.finding, EXAMPLE_CONVERSATION_ID).join(ConversationRow)
    query = query.where(
        DetectionRow.run_id == run_id,
        DetectionRow.category.is_(None),
        ~DetectionRow.is_consequence,
        ConversationRow.kind.in_(ConversationKind.USER_AND_PROMPT_KINDS),
    )
    ids_by_fingerprint = defaultdict(list)
    for fingerprint, conversation_id in session.execute(
        query.group_by(DetectionRow.finding, DetectionRow.tool, ConversationRow.client)
    ):
        ids_by_fingerprint[fingerprint].append(conversation_id)
    return ids_by_fingerprint


def _build_counts_query(run_id: str) -> Select[*tuple[Any, ...]]:
    def count_conversations(*conditions: ColumnElement[bool]) -> ColumnElement[int]:
        return func.count(case((and_(*conditions), DetectionRow.conversation_id)).distinct())

    tool_not_called = func.replace(ConversationRow.tools, "\n" + DetectionRow.tool + "\n", "") == ConversationRow.tools
    is_unexposed = ~DetectionRow.is_consequence & or_(
        ~COUNTED_CONVERSATION_CONDITION, tool_not_called & DetectionRow.kind.not_in(finding_kinds.TOOL_LIST_KINDS)
    )
    is_reused = ConversationRow.reused_from.is_not(None)
    keys = (DetectionRow.finding, ConversationRow.client, ConversationRow.model, ConversationRow.persona)
    query = select(
        *keys,
        func.count(DetectionRow.conversation_id.distinct()).label("affected"),
        count_conversations(is_unexposed).label("unexposed"),
        count_conversations(is_reused).label("reused_affected"),
        count_conversations(is_reused, is_unexposed).label("reused_unexposed"),
        func.count(case((~DetectionRow.is_sporadic, 1))).label("non_sporadic"),
        count_conversations(DetectionRow.affects_user.is_(True)).label("hurt"),
        count_conversations(DetectionRow.is_consequence & (DetectionRow.kind == "goal-failed")).label("failed_goals"),
        count_conversations(DetectionRow.is_consequence & (DetectionRow.kind == "low-rating")).label("low_ratings"),
        func.min(DetectionRow.conversation_id).label("first"),
        func.max(DetectionRow.conversation_id).label("last"),
    )
    query = query.join_from(DetectionRow, ConversationRow, ConversationRow.id == DetectionRow.conversation_id)
    return (
        query.where(DetectionRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.USER_AND_PROMPT_KINDS))
        .group_by(*keys)
        .order_by(*keys)
    )


def _load_examples(
    session: Session, run_id: str, *conditions: ColumnElement[bool]
) -> list[tuple[str, DetectionExample]]:
    query = select(DetectionRow.finding, DetectionRow.body, ConversationRow.id, ConversationRow.kind).join(
        ConversationRow, ConversationRow.id == DetectionRow.conversation_id
    )
    query = query.where(DetectionRow.run_id == run_id, ~DetectionRow.is_consequence, *conditions)
    rows = session.connection().execute(
        query.order_by(ConversationRow.position, ConversationRow.created, DetectionRow.position)
    )
    return [
        (fingerprint, DetectionExample(Detection.from_stored_json(body), conversation, kind))
        for fingerprint, body, conversation, kind in rows
    ]


def _load_quotes(session: Session, run_id: str, fingerprint: str) -> list[str]:
    query = (
        select(DetectionRow.text)
        .where(DetectionRow.run_id == run_id, DetectionRow.finding == fingerprint, DetectionRow.text != "")
        .limit(200)
    )
    return [text for text, _ in Counter(session.connection().scalars(query)).most_common(MAX_EXAMPLES)]


def _apply_category_title(detection: Detection, fingerprint: str, theme_titles: dict[str, str]) -> None:
    if (category := get_category_name(detection)) is None:
        return
    if fingerprint == compute_overflow_fingerprint(category):
        detection.title, detection.goal = CATEGORIES[category].overflow_title, ""
    elif fingerprint in theme_titles:
        detection.title = str(CATEGORIES[category].theme_title_template).format(theme_titles[fingerprint])


def _build_finding(
    counts: FindingCounts, exposure: RunExposure, new_exposure: RunExposure | None, *, run: RunRow, **identity: str
) -> Finding:
    """`new_exposure` has only the conversations that are new samples. It is None unless `run` is incremental."""
    examples, primary = counts.examples, counts.examples[0].detection
    members = _build_members(examples)
    tools = [member.tool for member in members] or ([primary.tool] if primary.tool else list(primary.untested_tools))
    exposed = (
        (exposure.count_exposed_conversations(primary, tools) + counts.unexposed) | counts.affected
        if counts.affected
        else Counter[Segment]()
    )
    reused = Counter[Segment]()
    if new_exposure and counts.affected:
        new_exposed = new_exposure.count_exposed_conversations(primary, tools) + counts.unexposed
        reused = exposed - ((new_exposed - counts.reused_unexposed) | (counts.affected - counts.reused_affected))
    by_client: dict[str, Rate] = defaultdict(Rate)
    for segment, count in exposed.items():
        by_client[segment[0]].count += counts.affected[segment]
        by_client[segment[0]].of += count
        by_client[segment[0]].reused += reused[segment]
    finding = Finding(
        **identity,
        **_summarize_examples(examples),
        **{name: getattr(primary, name) for name in ("kind", "goal", "blame", "rated_by")},
        tools=tools,
        **{name: counts.sums[name] for name in ("hurt", "failed_goals", "low_ratings")},
        lost=primary.loss_scope,
        rough=primary.from_local_model,
        affected=Rate(count=counts.affected.total(), of=exposed.total(), reused=reused.total()),
        by_client=dict(sorted(by_client.items())),
        confined=find_segment_associations(counts.affected, exposed, reused),
        quotes=counts.quotes,
        contrast=next(
            (
                example.build_evidence(example.detection.passing_events)
                for example in examples
                if example.detection.passing_events
            ),
            None,
        ),
        run_id=run.id,
        run_number=run.number,
    )
    return apply_members(finding, members) if members else finding


def _build_members(examples: list[DetectionExample]) -> list[FindingMember]:
    """Return one member for each tool in `examples`, or none if their cause is specific to one tool."""
    if all(example.detection.finding_fingerprint == example.detection.fingerprint for example in examples):
        return []
    examples_by_fingerprint = defaultdict(list)
    for example in examples:
        examples_by_fingerprint[example.detection.fingerprint].append(example)
    return [
        FindingMember(fingerprint=fingerprint, **_summarize_examples(tool_examples))
        for fingerprint, tool_examples in examples_by_fingerprint.items()
        if any(example.kind != ConversationKind.REPLAY for example in tool_examples)
    ]


def _summarize_examples(examples: list[DetectionExample]) -> dict[str, Any]:
    """Return the fields that a finding and a member have in common. The first of `examples` supplies the text."""
    detections = [example.detection for example in examples]
    is_reproduced = any(
        example.kind == ConversationKind.REPLAY or example.detection.confidence == "reproduced" for example in examples
    )
    return {
        **{name: getattr(detections[0], name) for name in ("severity", "tool", "title", "detail", "fix")},
        "confidence": "reproduced" if is_reproduced else detections[0].confidence,
        "clients": sorted({client for detection in detections for client in detection.clients}),
        "in_check": any(example.kind == ConversationKind.CHECK for example in examples),
        "evidence": [each.build_evidence(each.detection.events) for each in _select_evidence_examples(examples)],
        "replay": next((detection.replay for detection in detections if detection.replay), []),
        "hypotheses": next((detection.hypotheses for detection in detections if detection.hypotheses), []),
    }


def _select_evidence_examples(examples: list[DetectionExample]) -> list[DetectionExample]:
    """Select one example per trace. At most two come from checks and replays, to leave room for conversations."""
    first_by_conversation: dict[str, DetectionExample] = {}
    for example in examples:
        if example.kind in ConversationKind.USER_AND_PROMPT_KINDS or len(first_by_conversation) < 2:
            first_by_conversation.setdefault(example.conversation, example)
    return list(first_by_conversation.values())[:MAX_EXAMPLES]
