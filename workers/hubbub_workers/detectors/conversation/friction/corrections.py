"""Detects a successful call whose outcome the user had to correct.

A correction is a turn with a low rating, followed by a turn that repeats the call with one difference and gets a high
rating. One correction may be the model's mistake, so these detections are sporadic.
"""

import re
from collections.abc import Iterator

from hubbub.core.json_codec import format_json
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import RatingEvent, UserMessageEvent
from hubbub.schemas.experiments import Hypothesis
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex
from hubbub_workers.detectors.conversation.friction.cost import measure_cost
from hubbub_workers.detectors.conversation.judge_findings import MAX_LOW_RATING
from hubbub_workers.inspection.identifiers import build_word_set, split_identifier
from hubbub_workers.inspection.records import read_record_list
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.tool_metadata import get_description

_MIN_HIGH_RATING = 4
_MIN_SHARED_ARGUMENT_COUNT = 2
"""Unrelated tools often share one argument, which is a record's id."""
_PARTIAL_RESULT_PATTERN = re.compile(
    r"total|count|more|next|cursor|page|truncat|remaining|showing|omitted|hidden|exclud|\d+ of \d", re.IGNORECASE
)
_FLAG_WORDS = build_word_set("include show with only is")


def detect_misleading_result(conversation: ConversationIndex) -> Iterator[Detection]:
    """A list that an omitted argument limited, although neither the result nor the tool's description says so."""
    for first, retry in _iter_corrections(conversation):
        tool, arguments, retry_arguments = str(first.result.tool), first.arguments or {}, retry.arguments or {}
        added_names = [name for name in retry_arguments if name not in arguments]
        if retry.result.tool != tool or len(added_names) != 1:
            continue
        name, value = added_names[0], retry_arguments[added_names[0]]
        if retry_arguments != arguments | {name: value} or not _has_omitted_records(first, retry):
            continue
        user_text = " ".join(
            event.text for event in conversation.get_events(UserMessageEvent) if event.turn <= first.result.turn
        )
        known_text = f"{user_text} {first.result.text[:20_000]} {get_description(conversation.definitions.get(tool))}"
        known_words = {part for word in split_words(known_text) for part in split_identifier(word)}
        if not known_words.isdisjoint(set(split_identifier(name)) - _FLAG_WORDS - set(split_identifier(tool))):
            continue
        if _PARTIAL_RESULT_PATTERN.search(first.result.text) or _is_requested_by_user(conversation, value):
            continue
        yield _build_detection(
            conversation,
            Hypothesis(kind="misleading-result", variant="", tool=tool, argument=name),
            first,
            retry,
            title=f"{tool} omits records unless `{name}` is set, and does not say so",
            detail=f"The user objected to the answer. The same call with `{name}` set to {format_json(value)[:80]} "
            "returned records that the first result neither contained nor mentioned.",
            fix=f"Say in the result of {tool} that records were omitted, and that `{name}` returns them.",
        )


def detect_ambiguous_tools(conversation: ConversationIndex) -> Iterator[Detection]:
    """A write that was repeated, with equal arguments, through a tool with the same parameters."""
    for first, retry in _iter_corrections(conversation):
        names = sorted({str(first.result.tool), str(retry.result.tool)} & conversation.definitions.keys())
        if len(names) < 2 or first.arguments != retry.arguments:
            continue
        model = ServerModel(conversation.definitions.values())
        tool, other = (model.tools[name] for name in names)
        if (
            len(first.arguments or {}) < _MIN_SHARED_ARGUMENT_COUNT
            or tool.properties.keys() != other.properties.keys()
            or {tool.operation, other.operation} not in ({"create"}, {"update"})
            or contains_term(get_description(tool.definition), other.name)
            or contains_term(get_description(other.definition), tool.name)
        ):
            continue
        yield _build_detection(
            conversation,
            Hypothesis(kind="ambiguous-tools", variant="", tool=tool.name, subject=other.name),
            first,
            retry,
            title=f"Models confuse {tool.name} and {other.name}",
            detail=f"The user objected to the call to {first.result.tool}, and accepted the same arguments in "
            f"{retry.result.tool}. Neither description mentions the other tool.",
            fix=f"Say in the descriptions of {tool.name} and {other.name} how their effects differ.",
        )


def _iter_corrections(conversation: ConversationIndex) -> Iterator[tuple[AssistantStep, AssistantStep]]:
    """Each pair of a successful step in a turn with a low rating and one in the next turn, which has a high rating."""
    ratings = {event.turn: event.rating for event in conversation.get_events(RatingEvent) if not event.rough}
    for turn, rating in ratings.items():
        if rating <= MAX_LOW_RATING and ratings.get(turn + 1, 0) >= _MIN_HIGH_RATING:
            steps = [step for step in conversation.steps if step.succeeded and not step.is_edited]
            retries = [step for step in steps if step.result.turn == turn + 1]
            yield from ((step, retry) for step in steps if step.result.turn == turn for retry in retries)


def _has_omitted_records(first: AssistantStep, retry: AssistantStep) -> bool:
    """Whether `retry` lists the records of `first` and more."""
    first_list, retry_list = (step.call and read_record_list(step.call) for step in (first, retry))
    if not (first_list and retry_list) or len(retry_list.records) <= len(first_list.records):
        return False
    return {format_json(record) for record in first_list.records} <= set(map(format_json, retry_list.records))


def _is_requested_by_user(conversation: ConversationIndex, value: object) -> bool:
    messages = conversation.get_events(UserMessageEvent)
    return not isinstance(value, bool) and any(contains_term(message.text, value) for message in messages)


def _build_detection(
    conversation: ConversationIndex, hypothesis: Hypothesis, first: AssistantStep, retry: AssistantStep, **texts: str
) -> Detection:
    objections = [event for event in conversation.get_events(UserMessageEvent) if event.turn == retry.result.turn]
    return conversation.build_detection(
        hypothesis.kind,
        [first.event_seqs[1], *(event.seq for event in objections)],
        tool=hypothesis.tool,
        key=hypothesis.key,
        blame="server",
        text=format_excerpt(objections[0].text),
        passing_events=retry.event_seqs[1:],
        cost=measure_cost(conversation, [first], retry),
        is_sporadic=True,
        **texts,
    )
