"""A model's verdict on a goal and its diagnosis of the server, from one call. Its citations are verified."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from hubbub.core.json_codec import format_json
from hubbub.schemas.events import AssistantMessageEvent, JudgeRemark, ToolResultEvent, TraceEvent, VerdictEvent
from hubbub.schemas.suite.persona import Goal, Persona
from hubbub.schemas.suite.suite import Suite
from hubbub_workers.conversation.outcome.hypotheses import ProposedHypothesis, verify_hypothesis
from hubbub_workers.conversation.outcome.server_context import ServerContext
from hubbub_workers.conversation.outcome.transcript import JudgeTranscript
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.llm.errors import ContextWindowError, InvalidReplyError
from hubbub_workers.prompts import format_current_date, render_prompt

MAX_RESULT_CHARS = 8000
LOCAL_MAX_RESULT_CHARS = 600


class JudgeResponse(BaseModel):
    reason: str
    evidence: list[int] = Field(max_length=8)
    outcome: Literal["met", "not-met", "unknown"]


class JudgeObservation(BaseModel):
    found: bool
    text: str
    entry: int


class DetailedJudgeResponse(JudgeResponse):
    unsupported: JudgeObservation
    better_tool: JudgeObservation
    hypotheses: list[ProposedHypothesis] = Field(default_factory=list, min_length=0)


def describe_user(suite: Suite, persona: Persona | None, identity_name: str | None = None) -> str:
    """Who the user is and what they may see. `identity_name` defaults to the persona's, and then to the server's."""
    sentences = [f"{persona.name}: {persona.about}"] if persona else []
    name = identity_name or (persona and persona.identity) or suite.server.identity
    if name and (identity := suite.identities.get(name)):
        sentences.append(f"Signed in as {name}. {identity.about or ''}".strip())
        sentences += ["They may see only the records that their own lists show."] * identity.restricted
    return " ".join(sentences) or "Unknown."


class JudgeRequest:
    """The judge's prompts for one conversation, and the verification of its response against the trace."""

    def __init__(self, events: Sequence[TraceEvent], goal: Goal, user_description: str, *, is_local: bool) -> None:
        self.transcript = JudgeTranscript(events, result_chars=LOCAL_MAX_RESULT_CHARS if is_local else MAX_RESULT_CHARS)
        self._server, self._is_local = ServerContext(events), is_local
        success = goal.success or "the user got what they wanted"
        self.system_prompt = render_prompt("judge")
        self.user_prompt = render_prompt("judge_case", want=goal.want, success=success, record=self.transcript.text)
        if not is_local:
            # The system prompt is the same for all conversations with one server, so providers can cache it.
            self.system_prompt += "\n\n" + render_prompt(
                "judge_diagnosis",
                instructions=self._server.format_instructions(),
                tools=self._server.format_tool_list(),
            )
            context = render_prompt(
                "judge_context",
                today=format_current_date(),
                user=format_json(user_description),
                definitions=self._server.format_definitions(self.transcript.called_tools),
            )
            self.user_prompt = f"{context}\n\n{self.user_prompt}"

    def verify_response(self, response: JudgeResponse) -> VerdictEvent:
        transcript = self.transcript
        cited_events = [transcript.get_entry(number) for number in dict.fromkeys(response.evidence)]
        evidence = [event.seq for event in cited_events if event]
        verdict = VerdictEvent(
            outcome=response.outcome, by="judge", reason=response.reason, evidence=evidence, rough=self._is_local
        )
        if not evidence and response.outcome != "unknown":
            verdict.outcome = "unknown"
            verdict.reason = f"The judge said {response.outcome}, but cited nothing in the record: {response.reason}"
        if isinstance(response, DetailedJudgeResponse):
            verdict.unsupported = _verify_unsupported_claim(response.unsupported, transcript)
            verdict.better_tool = _verify_better_tool(response.better_tool, transcript)
            verdict.hypotheses = [verify_hypothesis(each, transcript, self._server) for each in response.hypotheses]
        return verdict


async def judge_conversation(
    judge: RoleModelClient, events: Sequence[TraceEvent], goal: Goal, user_description: str
) -> VerdictEvent:
    """Judge `goal`, and diagnose the server, from any conversation's `events`. The built-in model does not diagnose."""
    request = JudgeRequest(events, goal, user_description, is_local=judge.is_local)
    response_type, max_tokens = (JudgeResponse, 600) if judge.is_local else (DetailedJudgeResponse, 1600)
    try:
        response = await judge.request_structured(
            request.system_prompt, request.user_prompt, response_type, max_tokens=max_tokens
        )
    except (InvalidReplyError, ContextWindowError) as error:
        return VerdictEvent(
            outcome="unknown", by="judge", reason=f"The judge gave no verdict: {error}", rough=judge.is_local
        )
    return request.verify_response(response)


def _verify_unsupported_claim(observation: JudgeObservation, transcript: JudgeTranscript) -> JudgeRemark | None:
    """The text must be quoted from the assistant, and the transcript must include everything that could support it."""
    answer, quote = transcript.get_entry(observation.entry), _normalize_text(observation.text)
    if (
        observation.found
        and transcript.is_complete
        and quote
        and isinstance(answer, AssistantMessageEvent)
        and quote in _normalize_text(answer.text)
    ):
        return JudgeRemark(text=observation.text, evidence=[answer.seq])
    return None


def _verify_better_tool(observation: JudgeObservation, transcript: JudgeTranscript) -> JudgeRemark | None:
    """The tool must exist, and not be the one that was called."""
    call, tool = transcript.get_entry(observation.entry), observation.text.strip()
    if not (observation.found and isinstance(call, ToolResultEvent) and transcript.tool_list):
        return None
    if tool == call.tool or tool not in transcript.tool_list.names.values():
        return None
    return JudgeRemark(text=f"{tool} fitted better than {call.tool or call.name}", evidence=[call.seq], tool=tool)


def _normalize_text(text: str) -> str:
    return " ".join(text.replace("*", "").casefold().split()).strip("\"'. ")
