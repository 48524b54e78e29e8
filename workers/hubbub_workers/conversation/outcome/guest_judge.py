"""The judge's call for a guest's chat. It also returns the guest's sentiment and struggles, with verified quotes."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from hubbub.core.json_codec import format_json
from hubbub.core.text import format_excerpt
from hubbub.schemas.conversations import COMPLETED_ENDINGS
from hubbub.schemas.events import EndedEvent, ToolResultEvent, TraceEvent, UserMessageEvent, VerdictEvent
from hubbub.schemas.guest_experience import GuestExperience, GuestQuote, GuestStruggle, Sentiment
from hubbub.schemas.suite.persona import Goal
from hubbub.schemas.trace import filter_events
from hubbub_workers.conversation.outcome.judge import DetailedJudgeResponse, JudgeRequest
from hubbub_workers.conversation.outcome.transcript import JudgeTranscript
from hubbub_workers.conversation.outcome.verdict import build_ending_verdict
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.prompts import render_prompt

MAX_STRUGGLES = 3
MAX_QUOTE_CHARS = 300
_MAX_CITATIONS = 6
_MAX_RESPONSE_TOKENS = 2000
_DEFAULT_GOAL = "what the user's messages ask for"
_SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")


class ProposedStruggle(BaseModel):
    topic: str
    quote: str
    entries: list[int]


class GuestJudgeResponse(DetailedJudgeResponse):
    sentiment: Sentiment
    struggles: list[ProposedStruggle] = Field(min_length=0)


async def judge_guest_chat(
    judge: RoleModelClient, events: Sequence[TraceEvent], task: str, user_description: str, earlier_topics: list[str]
) -> VerdictEvent:
    """Judge and diagnose an ended chat. `task` is empty if the guest picked none. Raises ModelError."""
    request = JudgeRequest(events, Goal(want=task or _DEFAULT_GOAL), user_description, is_local=False)
    response = await judge.request_structured(
        f"{request.system_prompt}\n\n{render_prompt('judge_guest')}",
        f"Earlier topics: {format_json(earlier_topics)}\n\n{request.user_prompt}",
        GuestJudgeResponse,
        max_tokens=_MAX_RESPONSE_TOKENS,
    )
    verdict = request.verify_response(response)
    blocked_seqs = {result.seq for result in filter_events(ToolResultEvent, events) if result.status == "blocked"}
    for hypothesis in verdict.hypotheses:
        if hypothesis.evidence and blocked_seqs.issuperset(hypothesis.evidence):
            hypothesis.rejection = "it cites only calls that the link does not allow"
    ended = next(reversed(filter_events(EndedEvent, events)), EndedEvent(ending="interrupted"))
    if ended.ending not in COMPLETED_ENDINGS:
        ending_verdict = build_ending_verdict(ended)
        verdict.outcome, verdict.by, verdict.reason = ending_verdict.outcome, "ending", ending_verdict.reason
        verdict.evidence = []
    struggles = (_verify_struggle(each, request.transcript, events) for each in response.struggles[:MAX_STRUGGLES])
    verdict.experience = GuestExperience(
        estimated_sentiment=response.sentiment, estimated_by=judge.model, struggles=list(filter(None, struggles))
    )
    return verdict


def find_guest_quote(quote: str, events: Sequence[TraceEvent]) -> GuestQuote | None:
    """Return the sentences of the guest's first message that contains `quote`, ignoring case and spacing.

    A fragment could reverse the meaning, as "helpful" does in "That was not helpful."
    """
    if not (words := quote[:MAX_QUOTE_CHARS].strip(' "“”').split()) or not re.search(r"\w", quote):
        return None
    pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    for message in filter_events(UserMessageEvent, events):
        if message.by == "human" and (match := pattern.search(message.text)):
            boundaries = [0, *(each.end() for each in _SENTENCE_BOUNDARY_PATTERN.finditer(message.text))]
            sentence_start = max(index for index in boundaries if index <= match.start())
            sentence_end = min((index for index in boundaries if index >= match.end()), default=len(message.text))
            start = max(sentence_start, match.start() - MAX_QUOTE_CHARS // 2)
            end = min(sentence_end, match.end() + MAX_QUOTE_CHARS // 2)
            text = "…" * (start > sentence_start) + message.text[start:end].strip() + "…" * (end < sentence_end)
            return GuestQuote(text=text, turn=message.turn, seq=message.seq)
    return None


def _verify_struggle(
    proposed: ProposedStruggle, transcript: JudgeTranscript, events: Sequence[TraceEvent]
) -> GuestStruggle | None:
    """Returns None if neither the quote nor a citation is in the trace."""
    entries = [event for number in dict.fromkeys(proposed.entries) if (event := transcript.get_entry(number))]
    cited = [transcript.get_call(event) or event for event in entries[:_MAX_CITATIONS]]
    topic, quote = format_excerpt(proposed.topic, 100), find_guest_quote(proposed.quote, events)
    if not topic or not (quote or cited):
        return None
    return GuestStruggle(
        topic=topic, quote=quote, evidence=[event.seq for event in cited], turns=sorted({event.turn for event in cited})
    )
