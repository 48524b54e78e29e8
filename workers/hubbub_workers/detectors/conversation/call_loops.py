"""Detects a model that repeats a call although the result does not change."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from hubbub.core.json_codec import format_json
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.result_content import build_state_snapshot, find_differing_paths
from hubbub_workers.inspection.tool_metadata import get_description

MIN_LOOP_REPEATS = 3
"""The same call with the same result this many times in one turn is a loop. Two may be an ordinary retry."""
_PENDING_STATUS_PATTERN = re.compile(
    r"pending|running|queued|processing|progress|waiting|working|not (yet|ready)", re.IGNORECASE
)
_POLLING_TOOL_WORDS = build_word_set("poll wait job task progress status build export deployment operation")
_POLLING_HINT_PATTERN = re.compile(r"\bpoll|(check|call|ask) (again|back)", re.IGNORECASE)


def detect_call_loop(conversation: ConversationIndex) -> Iterator[Detection]:
    """Repeats count only within a turn, because a user who asks again justifies another call."""
    turns: dict[int, list[AssistantStep]] = defaultdict(list)
    for step in conversation.steps:
        turns[step.result.turn].append(step)
    for steps in turns.values():
        for loop in _find_repeated_calls(steps) if len(steps) >= MIN_LOOP_REPEATS else ():
            if (
                (tool := loop[0].result.tool)
                and _has_identical_results(loop)
                and not _is_polling(conversation, loop[-1])
            ):
                yield conversation.build_detection(
                    "call-loop",
                    (step.event_seqs[1] for step in loop[:5]),
                    tool=tool,
                    title=f"Models call {tool} repeatedly",
                    detail=f"In one turn the model made the call {format_excerpt(loop[0].raw_arguments)} "
                    f"{len(loop)} times, and got "
                    f"“{format_excerpt(loop[0].result.text)}” each time.",
                    fix="Make the result say that it is complete or final, and what to do next.",
                )


def _find_repeated_calls(steps: list[AssistantStep]) -> Iterator[list[AssistantStep]]:
    """Groups of identical calls from separate assistant messages, with no unique call between them."""
    signatures = [
        (step.result.name, format_json(step.arguments or step.raw_arguments, sort_keys=True, ascii_only=True))
        for step in steps
    ]
    counts = Counter(signatures)
    segment_index = 0
    runs: dict[object, dict[int, AssistantStep]] = defaultdict(dict)
    for step, signature in zip(steps, signatures, strict=True):
        segment_index += counts[signature] == 1
        runs[segment_index, signature][step.assistant_message.seq] = step
    return (list(run.values()) for run in runs.values() if len(run) >= MIN_LOOP_REPEATS)


def _has_identical_results(loop: list[AssistantStep]) -> bool:
    if len({step.result.text for step in loop}) == 1:
        return loop[0].result.status != "declined"
    return all(step.call for step in loop) and not find_differing_paths(
        build_state_snapshot(step.call) for step in loop if step.call
    )


def _is_polling(conversation: ConversationIndex, step: AssistantStep) -> bool:
    """Whether `step` polls a pending job or retries after a rate limit."""
    text, tool = step.result.text[:2000], step.result.tool or ""
    if not step.succeeded:
        return bool(message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(text))
    is_polling_tool = contains_any_word(tool, _POLLING_TOOL_WORDS) or _POLLING_HINT_PATTERN.search(
        f"{get_description(conversation.definitions.get(tool))} {text}"
    )
    return bool(is_polling_tool and _PENDING_STATUS_PATTERN.search(text))
