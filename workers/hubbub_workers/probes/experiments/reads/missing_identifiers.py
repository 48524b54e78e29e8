"""Tests whether some tool returns an id that another tool requires."""

import re
from collections.abc import Iterator
from typing import Any

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import (
    SCALAR_FIELD,
    flatten_record,
    read_payloads,
    read_record_list,
    read_records,
)
from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.server_model import ServerModel, ToolModel
from hubbub_workers.inspection.text import contains_term, format_name_list
from hubbub_workers.inspection.text_records import INLINE_ID_FIELD, LINE_FIELD
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.reads.argument_roles import resolve_arguments
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_MAX_TRIED_VALUES = 5
_REQUIRED_ID_WORDS = build_word_set("id uuid guid identifier key code number sku slug")
_PUBLIC_ID_WORDS = build_word_set("code number")
"""A model or its user may know these without a tool, such as a country code or a flight number."""
_EXTERNAL_SOURCE_PATTERN = re.compile(
    r"\b(?:name|title|index|position|printed|URL|ask|user (?:gives|provides))\b", re.I
)


def form_missing_identifier_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    """One hypothesis for each entity that a tool lists and another tool requires the id of."""
    model = session.build_model()
    consumers_by_producer: dict[str, list[tuple[ToolModel, str]]] = {}
    for consumer in sorted(model.tools.values(), key=lambda tool: not session.is_read_only(tool.name)):
        for name, argument in resolve_arguments(consumer.definition).items():
            if name in consumer.required_arguments and (producer := _find_producer(session, model, consumer, argument)):
                consumers_by_producer.setdefault(producer.name, []).append((consumer, name))
    for producer_name, consumers in consumers_by_producer.items():
        (consumer, name), producer = consumers[0], model.tools[producer_name]
        consumer_calls = [*consumer.calls, *session.get_calls(consumer.name)]
        yield Hypothesis(
            kind="missing-identifier",
            variant="id",
            tool=consumer.name,
            argument=name,
            parameters={
                "producer": producer_name,
                "producer_arguments": next(call.arguments for call in producer.calls if _list_records(call)),
                "arguments": consumer_calls[0].arguments if consumer_calls else None,
                "consumers": list(dict.fromkeys(tool.name for tool, _ in consumers)),
            },
        )


async def run_missing_identifier_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    consumer, name, parameters = str(hypothesis.tool), hypothesis.argument, hypothesis.parameters
    producer, argument = parameters["producer"], resolve_arguments(session.tools[consumer])[name]
    listed = await session.require_success(producer, parameters["producer_arguments"])
    if not (records := _list_records(listed)):
        raise InconclusiveError(f"{producer} lists no record.")
    model = session.build_model()
    if name not in model.tools[consumer].required_arguments:
        return refute_hypothesis(f"{consumer} no longer requires `{name}`.")
    if source := _find_id_source(model, producer, consumer, name):
        return refute_hypothesis(f"{source} returns an id for `{name}`.", [listed])
    _require_tested_readers(model, producer, consumer)
    candidates = _list_candidate_values(records[0], argument)
    rejected_calls = []
    # A write is never called with a guessed id, since the guess could match another record.
    can_call_consumer = session.is_read_only(consumer) and isinstance(parameters["arguments"], dict)
    if can_call_consumer:
        for value in candidates[:_MAX_TRIED_VALUES]:
            call = await session.call_tool(consumer, parameters["arguments"] | {name: value})
            if session.has_succeeded(call):
                return refute_hypothesis(f"{consumer} accepts a value from {producer} as `{name}`.", [listed, call])
            rejected_calls.append(call)
        _require_id_errors(rejected_calls, model.tools[consumer], name)
    elif any(_resembles_id(value, argument) for value in candidates) or _has_lowercase_name(records[0], argument):
        raise InconclusiveError(f"A value from {producer} may be the id, and {consumer} was not called to test it.")
    fields = format_name_list([field for field in records[0] if not field.startswith("#")]) or "text"
    outcome = f"{consumer} rejects the values that it does return" if rejected_calls else "none of those is such an id"
    return confirm_hypothesis(
        title=f"No tool returns the `{name}` that {consumer} requires",
        detail=f"{producer} returns only {fields}, and {outcome}. A model can call "
        f"{format_name_list(parameters['consumers'])} only by guessing.",
        fix=f"Add `{name}` to each record that {producer} returns.",
        evidence=[listed, *rejected_calls[:1]],
        confidence="reproduced" if can_call_consumer else "observed",
    )


def _find_producer(
    session: ExperimentSession, model: ServerModel, consumer: ToolModel, argument: ResolvedSchema
) -> ToolModel | None:
    """The tool that lists the entity whose id `argument` is. Without one, the id may come from outside the server."""
    words = split_identifier(argument.name)
    scalar = argument.item_schema if argument.type == "array" else argument
    if _REQUIRED_ID_WORDS.isdisjoint(words[-1:]) or scalar.choices or "default" in argument.merged:
        return None
    entity = "_".join(words[:-1]) or consumer.entity
    if (consumer.operation == "create" and entity == consumer.entity) or _EXTERNAL_SOURCE_PATTERN.search(
        argument.description
    ):
        return None
    # A code that no probe could guess is not public if the consumer's error refers to the list for it.
    is_guessable = any(call.probe_case != ProbeCase.SEED for call in consumer.calls)
    errors = "" if is_guessable else " ".join(map(get_result_text, session.get_calls(consumer.name)))
    producers = [
        tool
        for tool in model.tools.values()
        if tool is not consumer and tool.operation == "list" and session.is_read_only(tool.name)
        if (tool.entity == entity and (words[-1] not in _PUBLIC_ID_WORDS or contains_term(errors, tool.name)))
        or contains_term(argument.description, tool.name)
    ]
    return next((tool for tool in producers if any(map(_list_records, tool.calls))), None)


def _list_records(call: ToolCallEvent) -> list[Json]:
    record_list = read_record_list(call)
    return record_list.records if record_list else []


def _find_id_source(model: ServerModel, producer: str, consumer: str, name: str) -> str | None:
    """A tool whose results or output schema have the id, other than one that requires the same id itself."""
    id_words, entity_words = split_identifier(name), set(split_identifier(model.tools[producer].entity))
    for tool in sorted(model.tools.values(), key=lambda tool: tool.name != producer):
        if tool.name == consumer or name in tool.required_arguments:
            continue
        has_same_entity = tool.entity == model.tools[producer].entity
        for call in tool.calls:
            for path in _list_result_paths(call):
                words = split_identifier(".".join(path.split(".")[-2:]))
                own_words = split_identifier(path.rpartition(".")[2])
                is_id = bool(ID_WORDS.intersection(own_words[-1:]))
                if is_id and (
                    entity_words <= set(words)
                    or own_words == id_words != own_words[-1:]
                    or (has_same_entity and len(own_words) == 1)
                ):
                    return tool.name
    links = [
        link
        for link in model.find_producers(consumer, name)
        if name not in model.tools[link.producer].required_arguments and link.field != INLINE_ID_FIELD
    ]
    return links[0].producer if links else None


def _list_result_paths(call: ToolCallEvent) -> set[str]:
    json_paths = (path for payload in read_payloads(call) for path, _ in get_leaves(payload))
    paths = {".".join(step for step in path if not step.startswith("#")) for path in json_paths}
    return paths | {field for record in read_records(call)[:3] for field in record if field != INLINE_ID_FIELD}


def _require_tested_readers(model: ServerModel, producer: str, consumer: str) -> None:
    """Raises InconclusiveError if a tool that has returned no result could return the id."""
    entity = model.tools[producer].entity
    for tool in model.tools.values():
        is_reader = tool.entity == entity and tool.operation in ("list", "get") and tool.name != consumer
        needs_id = tool.id_argument in tool.required_arguments and contains_any_word(tool.id_argument or "", ID_WORDS)
        if is_reader and not tool.calls and not needs_id:
            raise InconclusiveError(f"{tool.name} may return the id, but no call to it succeeded.")


def _require_id_errors(rejected_calls: list[ToolCallEvent], consumer: ToolModel, name: str) -> None:
    """Raises InconclusiveError if the calls may have failed for another argument, or if an error lists valid ids."""
    for call in rejected_calls:
        message = get_result_text(call)
        if (
            re.search(r"(?:valid|available|known|one of)\b[^.]{0,30}[:\[]", message, re.IGNORECASE)
            and "invalid" not in message.lower()
        ):
            raise InconclusiveError(f"An error of {consumer.name} lists values for `{name}`.")
        is_about_id = contains_term(message, name) or contains_term(message, call.arguments[name])
        if len(consumer.required_arguments) > 1 and not is_about_id and not consumer.calls:
            raise InconclusiveError(f"{consumer.name} may have failed for an argument other than `{name}`.")


def _list_candidate_values(record: Json, argument: ResolvedSchema) -> list[Any]:
    """The values in `record` that are valid for `argument`, including ids inside a URL or a line of text."""
    scalar = argument.item_schema if argument.type == "array" else argument
    values: list[Any] = []
    for field, value in sorted(flatten_record(record).items(), key=lambda item: item[0] != INLINE_ID_FIELD):
        if type(value) not in (str, int):
            continue
        is_text = field in (LINE_FIELD, SCALAR_FIELD) or "/" in str(value)
        parts = re.findall(r"[\w.@-]*\d[\w-]*", str(value)[:200]) if is_text else []
        parts += re.findall(r"[`(\[]([\w.-]{1,80})[`)\]]", str(value)[:200]) if is_text else []
        parts += [re.split(r":| [-–—(|]", value)[0].strip("*` ")] if field == LINE_FIELD else []
        parts += [value.rstrip("/").rpartition("/")[2]] if "://" in str(value) else [value]
        for part in parts:
            is_number = re.fullmatch(r"[0-9]{1,20}", str(part))
            values.append(str(part) if scalar.type == "string" else int(part) if is_number else None)
    values = [value for value in dict.fromkeys(values) if value is not None and scalar.is_valid_value(value)]
    return [[value] for value in values] if argument.type == "array" else values


def _resembles_id(value: Any, argument: ResolvedSchema) -> bool:
    """Whether `value` is a number or a token with a digit or a separator, as opposed to a word or a phrase."""
    text = str(value[0] if isinstance(value, list) else value)
    return " " not in text and "@" not in text and (bool(re.search(r"[\d_-]", text)) or "pattern" in argument.merged)


def _has_lowercase_name(record: Json, argument: ResolvedSchema) -> bool:
    """A name such as `billing` may also be the record's id."""
    name = record.get("name") or record.get(SCALAR_FIELD) or record.get(LINE_FIELD)
    return argument.type != "integer" and isinstance(name, str) and name.islower() and " " not in name
