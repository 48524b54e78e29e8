"""Converts the judge's verdict and the user's ratings into detections."""

from collections.abc import Iterator
from dataclasses import replace

from hubbub.core.text import format_excerpt, format_final_quote
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import AssistantMessageEvent, ConversationKind, RatingEvent, UserMessageEvent
from hubbub_workers.detectors.conversation.conversation_index import ConversationIndex

MAX_LOW_RATING = 2
"""Ratings are from 1 to 5, and those below the midpoint are low."""
_MAX_QUOTE_CHARS = 300
_REVIEW_FIX = "Read the conversations. `hubbub pin ID --call TOOL` turns one into a check of the right call."


def detect_missing_capability(conversation: ConversationIndex) -> Iterator[Detection]:
    if conversation.verdict and (remark := conversation.verdict.missing):
        hidden_tools = conversation.definitions.keys() - conversation.offered_tools
        detection = conversation.build_detection(
            "missing-capability",
            remark.evidence or [conversation.verdict.seq],
            **_build_quote_fields(remark.text),
            title=f"No tool offers: {format_excerpt(remark.text, 80)}",
            detail="The judge found that the user asked for something that no available tool does."
            + (f" {len(hidden_tools)} of the server's tools were not offered to the model." if hidden_tools else ""),
            fix="Add a tool for it, or say in the server's instructions that it is unsupported and what to do instead.",
            blame="unknown" if hidden_tools else "server",
            confidence="judged",
            is_sporadic=conversation.outcome == "met",
        )
        yield (
            _downgrade_to_note(detection, "found requests that no tool offers")
            if conversation.verdict.rough
            else detection
        )


def detect_unsupported_claim(conversation: ConversationIndex) -> Iterator[Detection]:
    if conversation.verdict and (remark := conversation.verdict.unsupported):
        detection = conversation.build_detection(
            "unsupported-claim",
            remark.evidence or [conversation.verdict.seq],
            **_build_quote_fields(remark.text),
            title=f"Unsupported claim: {format_excerpt(remark.text, 80)}",
            detail="The judge found that the assistant told the user something that no result shows.",
            fix="Return the facts that users ask about, and say in the result what was not done or is not known.",
            confidence="judged",
        )
        yield (
            _downgrade_to_note(detection, "doubted some of the assistant's claims")
            if conversation.verdict.rough
            else detection
        )


def detect_goal_failed(conversation: ConversationIndex) -> Iterator[Detection]:
    verdict, goal = conversation.verdict, conversation.started.goal or ""
    if verdict is None or verdict.outcome != "not-met":
        return
    # A reviewing user declines only a wrong action, so the cause lies before the dialog.
    reviewers = {persona.name for persona in conversation.suite.personas if persona.approvals == "review"}
    has_user_intervened = conversation.started.persona not in reviewers and any(
        step.is_edited or step.result.status == "declined" for step in conversation.steps
    )
    prefixes = {"expect": "The suite's checks failed", "judge": "The judge said", "ending": "The conversation ended"}
    detection = conversation.build_detection(
        "goal-failed",
        [*verdict.evidence, verdict.seq],
        key=goal,
        goal=goal,
        text=format_excerpt(verdict.reason, _MAX_QUOTE_CHARS),
        title=f"{'A prompt failed' if conversation.started.kind == ConversationKind.PROMPT else 'A goal was not met'}: "
        f"{format_excerpt(goal, 80) or 'a request of a guest who picked no task'}",
        detail=f"{prefixes[verdict.by]}: {format_final_quote(verdict.reason, _MAX_QUOTE_CHARS)} "
        "No fault in the trace explains it.",
        fix=_REVIEW_FIX,
        blame="simulator" if has_user_intervened else "unknown",
        confidence="judged" if verdict.by == "judge" else "observed",
    )
    yield _downgrade_to_note(detection, "judged some goals not met") if verdict.rough else detection


def detect_low_rating(conversation: ConversationIndex) -> Iterator[Detection]:
    rating_by_turn = {rating.turn: rating for rating in conversation.get_events(RatingEvent)}
    low_ratings = [
        rating
        for rating in rating_by_turn.values()
        if rating.rating <= MAX_LOW_RATING and rating.turn not in conversation.excluded_turns
    ]
    for rating in low_ratings:
        is_human = rating.by == "human"
        rater = "A person" if is_human else "A simulated user"
        user_seqs = [event.seq for event in conversation.get_events(UserMessageEvent) if event.turn == rating.turn][:1]
        assistant_seqs = [
            event.seq for event in conversation.get_events(AssistantMessageEvent) if event.turn == rating.turn
        ][-1:]
        quote_fields = _build_quote_fields(rating.reason)
        detection = conversation.build_detection(
            "low-rating",
            [*user_seqs, *assistant_seqs, rating.seq],
            key=f"{rating.by} {quote_fields['key']}",
            text=quote_fields["text"],
            title=f"{rater} complained: {format_excerpt(rating.reason, 80)}"
            if quote_fields["text"]
            else f"{rater} gave a low rating",
            detail=f"{rater} rated a turn {rating.rating} of 5. No fault in the trace explains it.",
            fix=_REVIEW_FIX,
            blame="unknown",
            confidence="observed" if is_human else "judged",
            rated_by=rating.by,
            # One mildly low simulated rating is weak evidence if the goal was met.
            is_sporadic=not is_human
            and conversation.outcome == "met"
            and len(low_ratings) == 1
            and rating.rating == MAX_LOW_RATING,
        )
        yield _downgrade_to_note(detection, "rated some turns low") if rating.rough else detection


def _build_quote_fields(text: str) -> dict[str, str]:
    quote = format_excerpt(text, _MAX_QUOTE_CHARS)
    return {"text": quote, "key": quote.casefold().rstrip(".!")}


def _downgrade_to_note(detection: Detection, summary: str) -> Detection:
    """The built-in model is unreliable, so all its detections of one kind share one fingerprint and become a note."""
    return replace(
        detection,
        severity="note",
        key="rough",
        goal="",
        from_local_model=True,
        is_sporadic=False,
        blame="unknown",
        title=f"The built-in model {summary} (rough)",
        detail="It is a small model, and is often wrong about this. Read these conversations to confirm it.",
        fix="Run again with a stronger model as the user and the judge.",
    )
