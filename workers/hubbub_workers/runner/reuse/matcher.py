"""Compares a request with a recorded one, and adapts the recorded reply if they are the same."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date

from hubbub.core.json_values import as_dict
from hubbub.core.text import format_name_list
from hubbub.schemas.events import ToolCallRequest
from hubbub.schemas.model_logs import ModelExchange, ModelLog
from hubbub.schemas.reuse import Divergence
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.llm import ModelReply
from hubbub_workers.prompts import CURRENT_DATE_PREFIX
from hubbub_workers.runner.reuse.call_evidence import collect_call_evidence, find_tool_name
from hubbub_workers.runner.reuse.dates import find_date_dependence
from hubbub_workers.runner.reuse.generated_values import GeneratedValues
from hubbub_workers.runner.reuse.recorder import ModelRequest
from hubbub_workers.runner.reuse.tokens import TOKEN_PATTERN, TimeRange

_DATE_SENTENCE_PATTERN = re.compile(rf"{re.escape(CURRENT_DATE_PREFIX)}(\d{{4}}-\d\d-\d\d)\.")


class RequestMatcher:
    """`recorded` is the source's log, and `current` the one that this conversation or job is recording."""

    def __init__(self, recorded: ModelLog, current: ModelLog, server: Server) -> None:
        self._recorded, self._conversation_id, self._server = recorded, current.conversation_id, server
        self.values = GeneratedValues(TimeRange(recorded.started, recorded.ended), current.started)
        self._equal_texts: set[tuple[str, str]] = set()
        """Each request repeats the history, which is compared once."""

    def match_exchange(self, request: ModelRequest, exchange: ModelExchange, trace: Trace) -> ModelReply | Divergence:
        """Return the reply of `exchange` with this run's generated values, or the reason why it cannot be reused."""
        old_texts = [self._replace_conversation_id(self._recorded.get_text(index)) for index in exchange.messages]
        old_texts, recorded_date = _remove_date_sentence(old_texts, exchange.message_roles)
        new_texts, today = _remove_date_sentence(request.texts, request.message_roles)
        request = replace(request, texts=new_texts)
        if divergence := (
            self._compare_settings(request, exchange)
            or self._compare_messages(request, old_texts, trace)
            or self._compare_tools(request.tools, self._recorded.get_text(exchange.tools))
        ):
            return divergence
        if (exchange.message_roles, exchange.settings) != (request.message_roles, request.settings):
            return Divergence(cause="prompt", detail=f"the {request.role}'s request has other messages or settings")
        if (reply := self._rewrite_reply(exchange, request)) is None:
            detail = f"the {request.role}'s recorded reply restates a generated value that changed"
            return Divergence(cause="generated-value", detail=detail)
        if recorded_date and today and recorded_date != today:
            return self._check_date(request, reply, recorded_date, today) or reply
        return reply

    def _replace_conversation_id(self, text: str) -> str:
        """A suite can put `${hubbub.conversation_id}` into goals and into the server's data."""
        old_id = self._recorded.conversation_id
        return text.replace(old_id, self._conversation_id) if old_id else text

    def _compare_settings(self, request: ModelRequest, exchange: ModelExchange) -> Divergence | None:
        if request.role != exchange.role:
            detail = f"the {request.role} was asked where the recording has the {exchange.role}"
            return Divergence(cause="ending", detail=detail)
        if request.model != exchange.model:
            detail = f"the {request.role}'s model differs"
            return Divergence(cause="model", detail=detail, before=exchange.model, after=request.model)
        return None

    def _compare_tools(self, new_tools: str, old_tools: str) -> Divergence | None:
        if new_tools == old_tools:
            return None
        changed_lines = set(new_tools.splitlines()) ^ set(old_tools.splitlines())
        names = sorted({line.partition(" ")[2] for line in changed_lines})
        detail = f"the offered tools differ in {format_name_list(names) if names else 'their order'}"
        return Divergence(cause="tools", detail=detail, tool=names[0] if len(names) == 1 else None)

    def _compare_messages(self, request: ModelRequest, old_texts: list[str], trace: Trace) -> Divergence | None:
        for index, (old, new) in enumerate(zip(old_texts, request.texts, strict=False)):
            if (old, new) in self._equal_texts:
                continue
            call_id = request.messages[index].get("tool_call_id")
            call = None
            if call_id and (old != new or self.values.ids):
                call = collect_call_evidence(call_id, trace, self._recorded, self._server)
            if difference := self.values.compare_texts(old, new, call, request.texts[:index]):
                if call_id:
                    tool = find_tool_name(call_id, trace)
                    return Divergence(
                        cause="result", detail=f"the result of {tool} differs", tool=tool, **vars(difference)
                    )
                subject = "instructions differ" if request.message_roles[index] == "s" else "input differs"
                return Divergence(cause="prompt", detail=f"the {request.role}'s {subject}", **vars(difference))
            self._equal_texts.add((old, new))
        return None

    def _rewrite_reply(self, exchange: ModelExchange, request: ModelRequest) -> ModelReply | None:
        request_text = "\n".join(request.texts) if self.values.replacements else ""
        old_texts = [str(exchange.reply.get("content") or ""), *(call.arguments for call in exchange.calls)]
        new_texts = []
        for old in map(self._replace_conversation_id, old_texts):
            if (new := self.values.rewrite_text(old, request_text, is_structured=request.role != "assistant")) is None:
                return None
            new_texts.append(new)
        text, *arguments = new_texts
        calls = [
            ToolCallRequest(id=call.id, name=call.name, arguments=new)
            for call, new in zip(exchange.calls, arguments, strict=True)
        ]
        message = {**exchange.reply, "role": "assistant", "content": text}
        if new_texts[1:] != old_texts[1:]:
            rewritten = dict(zip(old_texts[1:], arguments, strict=True))
            message["tool_calls"] = [
                {**entry, "function": {**function, "arguments": rewritten.get(str(function.get("arguments")), "{}")}}
                for entry in map(as_dict, message.get("tool_calls") or ())
                for function in [as_dict(entry.get("function"))]
            ]
        return ModelReply(text, calls, message, exchange.is_truncated)

    def _check_date(self, request: ModelRequest, reply: ModelReply, recorded: date, today: date) -> Divergence | None:
        generated = {new for _, new in self.values.list_pairs()}

        def join_stable_texts(texts: list[str]) -> str:
            return TOKEN_PATTERN.sub(lambda match: "" if match[0] in generated else match[0], "\n".join(texts))

        user_messages = [text for text, role in zip(request.texts, request.message_roles, strict=True) if role == "u"]
        reason = find_date_dependence(
            join_stable_texts(request.texts),
            "\n".join(user_messages),
            join_stable_texts([reply.text, *(call.arguments for call in reply.calls)]),
            recorded,
            today,
        )
        if reason is None:
            return None
        return Divergence(cause="date", detail=f"the day changed, and {reason}", before=str(recorded), after=str(today))


def _remove_date_sentence(texts: list[str], message_roles: str) -> tuple[list[str], date | None]:
    """Return `texts` without the first statement of today's date in a system or user message, and that date."""
    for index, text in enumerate(texts):
        if message_roles[index] in "su" and (match := _DATE_SENTENCE_PATTERN.search(text)):
            with suppress(ValueError):
                stated_date = date.fromisoformat(match[1])
                return [*texts[:index], text[: match.start()] + text[match.end() :], *texts[index + 1 :]], stated_date
    return texts, None
