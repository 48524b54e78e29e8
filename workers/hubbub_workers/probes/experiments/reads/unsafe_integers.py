"""Tests whether an id survives a JavaScript client, which parses every JSON number as a double."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.records import find_id_field, read_records
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.server_model import ServerModel, ToolModel
from hubbub_workers.probes.experiments.reads.argument_roles import resolve_arguments
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession


def form_unsafe_integer_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    """One hypothesis for each entity with ids, on the tool that lists it if there is one."""
    model, entities = session.build_model(), set()
    for tool in sorted(model.tools.values(), key=lambda tool: tool.operation != "list"):
        if tool.id_field and tool.entity not in entities and session.is_read_only(tool.name):
            entities.add(tool.entity)
            calls = [call for call in tool.calls if find_id_field(read_records(call), tool.entity) == tool.id_field]
            call = next((call for call in calls if _find_unsafe_id(call, tool.id_field)), calls[0])
            parameters = {"arguments": call.arguments, "field": tool.id_field}
            if _find_unsafe_id(call, tool.id_field):
                parameters["consumer"] = _find_consumer(session, model, tool)
            yield Hypothesis(kind="unsafe-integer", variant="id", tool=tool.name, parameters=parameters)


async def run_unsafe_integer_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    producer, parameters = str(hypothesis.tool), hypothesis.parameters
    field, consumer = parameters["field"], parameters.get("consumer") or {}
    listed = await session.reuse_success(producer, parameters["arguments"])
    if not (records := read_records(listed)):
        raise InconclusiveError(f"{producer} returns no record.")
    if (value := _find_unsafe_id(listed, field)) is None:
        return refute_hypothesis(f"A JavaScript client preserves each `{field}`.", [listed])
    rounded = round_to_double(int(value))
    consumer_tool = session.tools.get(consumer.get("tool", ""))
    argument = resolve_arguments(consumer_tool).get(consumer["argument"]) if consumer_tool else None
    takes_number = bool(argument and argument.type in ("integer", "number"))
    # A client passes a text block on unchanged, and a string copy of the id stays usable.
    is_parsed_as_number = (
        type(value) is int
        and value in get_scalar_values((listed.result or {}).get("structuredContent"))
        and not any(str(value) in record.values() for record in records)
    )
    if not (takes_number or is_parsed_as_number):
        return refute_hypothesis(f"`{field}` reaches the model and the server as text.", [listed])
    detail = f"It returned {value}, which a JavaScript client {'sends back' if takes_number else 'reads'} as {rounded}."
    evidence, control = [listed], []
    if argument and consumer["arguments"] is not None and session.is_read_only(consumer["tool"]):
        tool, convert = consumer["tool"], int if takes_number else str
        control.append(await session.require_success(tool, consumer["arguments"] | {argument.name: convert(value)}))
        call = await session.call_tool(tool, consumer["arguments"] | {argument.name: convert(rounded)})
        if session.has_succeeded(call) and read_records(call) == read_records(control[0]):
            return refute_hypothesis(f"{tool} returns the same result for the rounded id.", [*control, call])
        evidence.append(call)
        detail += f" {tool} finds the record with the exact id, and not with the rounded one."
    consumer_fix = (
        f", and declare `{argument.name}` of {consumer['tool']} as a string" if argument and takes_number else ""
    )
    return confirm_hypothesis(
        title=f"JavaScript clients corrupt the `{field}` that {producer} returns",
        detail=detail,
        fix=f"Return `{field}` as a string{consumer_fix}.",
        evidence=evidence,
        control=control,
        confidence="reproduced" if control else "observed",
    )


def round_to_double(value: int) -> int:
    """The integer that `JSON.stringify(JSON.parse(value))` gives: the shortest digits of the nearest double."""
    return int(Decimal(repr(float(value))))


def _find_unsafe_id(call: ToolCallEvent, field: str) -> Any:
    """The first value of `field` that is an integer or a string of digits, and that a double does not preserve."""
    values = (record.get(field) for record in read_records(call))
    integers = (value for value in values if type(value) in (str, int) and re.fullmatch(r"-?[0-9]{16,40}", str(value)))
    return next((value for value in integers if round_to_double(int(str(value))) != int(str(value))), None)


def _find_consumer(session: ExperimentSession, model: ServerModel, producer: ToolModel) -> dict[str, Any] | None:
    """A tool and its argument that take the producer's id. Numeric arguments and read-only tools take precedence."""
    ranks = {}
    for tool in model.tools.values():
        for name, argument in resolve_arguments(tool.definition).items():
            links = model.find_producers(tool.name, name) if argument.type != "array" else []
            if any((link.producer, link.field) == (producer.name, producer.id_field) for link in links):
                ranks[tool.name, name] = (
                    argument.type == "string",
                    not session.is_read_only(tool.name),
                    not tool.calls,
                )
    if not ranks:
        return None
    name, argument_name = min(ranks, key=ranks.__getitem__)
    calls = model.tools[name].calls
    needs_only_id = set(model.tools[name].required_arguments) <= {argument_name}
    arguments = calls[0].arguments if calls else {} if needs_only_id else None
    return {"tool": name, "argument": argument_name, "arguments": arguments}
