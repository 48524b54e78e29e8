"""Selects the recorded exchange for each request of a conversation or a job."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace

from hubbub.schemas.model_logs import ModelExchange, ModelLog
from hubbub.schemas.reuse import ConversationReuse, Divergence
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.llm import ModelReply
from hubbub_workers.runner.reuse.matcher import RequestMatcher
from hubbub_workers.runner.reuse.recorder import ModelRequest
from hubbub_workers.runner.reuse.tokens import TOKEN_PATTERN

MAX_REPORTED_VALUES = 200
_SAMPLE_CALLS_PATTERN = re.compile(r"(?<=\n\nSample calls:\n).*?(?=\n\n)", re.DOTALL)
"""The section of the judge's review request that has one JSON line for each sampled call."""
_SAMPLE_VALUES_KEY = '"real_values":'
"""The last key of a request to draft a call. The tool's definition and its failed calls precede it."""


class ReplySource(ABC):
    def __init__(self, recorded: ModelLog, current: ModelLog, server: Server) -> None:
        self.recorded = recorded
        self.matcher = RequestMatcher(recorded, current, server)
        self._reused: list[ModelExchange] = []

    @property
    def saved_tokens(self) -> int:
        return sum(exchange.input_tokens + exchange.output_tokens for exchange in self._reused)

    @abstractmethod
    def find_reply(self, request: ModelRequest, trace: Trace) -> tuple[ModelReply, ModelExchange] | None:
        """Return the reply to reuse and its recorded exchange, or None if `request` must go to the model."""


class ConversationReplySource(ReplySource):
    """Returns the recorded replies in order, and none after the first divergence."""

    divergence: Divergence | None = None

    def find_reply(self, request: ModelRequest, trace: Trace) -> tuple[ModelReply, ModelExchange] | None:
        if self.divergence:
            return None
        result: ModelReply | Divergence = Divergence(cause="ending", detail="the recorded conversation ended here")
        if len(self._reused) < len(self.recorded.exchanges):
            exchange = self.recorded.exchanges[len(self._reused)]
            if isinstance(result := self.matcher.match_exchange(request, exchange, trace), ModelReply):
                self._reused.append(exchange)
                return result, exchange
        assert isinstance(result, Divergence)
        self.divergence = result.model_copy(update={"turn": trace.turn, "role": request.role})
        return None

    def build_reuse(self, result: str, turn: int) -> ConversationReuse:
        """A crash or a state check can change `result`, the outcome and the ending, without changing any request."""
        divergence = self.divergence
        if not divergence and (result != self.recorded.result or len(self._reused) < len(self.recorded.exchanges)):
            detail = "the conversation ended differently"
            divergence = Divergence(cause="ending", detail=detail, turn=turn, before=self.recorded.result, after=result)
        return ConversationReuse(
            reply_count=len(self._reused),
            saved_tokens=self.saved_tokens,
            divergence=divergence,
            generated_values=self.matcher.values.list_pairs()[:MAX_REPORTED_VALUES],
        )


class JobReplySource(ReplySource):
    """A job's requests are independent, so each may match any recorded one."""

    def find_reply(self, request: ModelRequest, trace: Trace) -> tuple[ModelReply, ModelExchange] | None:
        for exchange in self.recorded.exchanges:
            if request.role == exchange.role == "author" and exchange.messages:
                recorded_text = self.recorded.get_text(exchange.messages[-1])
                self.matcher.values.add_pairs(_pair_sample_values(recorded_text, request.texts[-1]))
            aligned_request = request
            if request.role == exchange.role == "judge" and exchange.messages:
                text = _align_sample_calls(self.recorded.get_text(exchange.messages[-1]), request.texts[-1])
                aligned_request = replace(request, texts=[*request.texts[:-1], text])
            if isinstance(reply := self.matcher.match_exchange(aligned_request, exchange, trace), ModelReply):
                self._reused.append(exchange)
                return reply, exchange
        return None


def _pair_sample_values(old: str, new: str) -> list[tuple[str, str]]:
    """Pair the sample values in two requests to draft a call for one tool.

    A draft is a guess that the check then tries on the server, so a changed sample only replaces its recorded value.
    """
    (old_head, _, old_samples), (new_head, _, new_samples) = (text.partition(_SAMPLE_VALUES_KEY) for text in (old, new))
    if old_head.partition('"failed_calls":')[0] != new_head.partition('"failed_calls":')[0]:
        return []
    pairs = zip(TOKEN_PATTERN.findall(old_samples), TOKEN_PATTERN.findall(new_samples), strict=False)
    return [(old_token, new_token) for old_token, new_token in pairs if old_token != new_token]


def _align_sample_calls(old: str, new: str) -> str:
    """Return the review request `new` with the sample calls of `old`, each with its new result if it was sampled again.

    Which calls are sampled depends on the project's history, so it changes while the server does not.
    """
    if not ((old_section := _SAMPLE_CALLS_PATTERN.search(old)) and (new_section := _SAMPLE_CALLS_PATTERN.search(new))):
        return new
    new_lines = {line.partition('"result":')[0]: line for line in new_section[0].split("\n")}
    lines = (new_lines.get(line.partition('"result":')[0], line) for line in old_section[0].split("\n"))
    return new[: new_section.start()] + "\n".join(lines) + new[new_section.end() :]
