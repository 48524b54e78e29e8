"""Validates a server's messages against the schema of the negotiated protocol version."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache
from typing import Any, NamedTuple

from mcp_types.methods import SERVER_NOTIFICATIONS, SERVER_REQUESTS, SERVER_RESULTS
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from hubbub import Json
from hubbub.schemas.events import ConnectedEvent, FrameEvent
from hubbub_workers.detectors.trace_index import TraceIndex

type Location = tuple[str | int, ...]


class WireSchemaViolation(NamedTuple):
    location: Location
    problem: str
    """A predicate of which the field is the subject, such as "is missing"."""

    @property
    def field(self) -> str:
        """The dotted path without array indexes, which is stable across runs."""
        return ".".join(step for step in self.location if isinstance(step, str))


class ReceivedResult(NamedTuple):
    frame: FrameEvent
    method: str
    version: str
    result: Json


def find_violations(method: str, version: str, result: Json) -> list[WireSchemaViolation]:
    """How `result` violates the result type of `method` in `version`. Each array reports its first invalid item."""
    return _validate_value(SERVER_RESULTS.get((method, version)), result)


def find_message_violations(version: str, message: Json) -> list[WireSchemaViolation]:
    """How a request or notification from the server violates `version`. An unknown method has no violations."""
    message_types = SERVER_REQUESTS if "id" in message else SERVER_NOTIFICATIONS
    return _validate_value(message_types.get((message["method"], version)), message)


def _validate_value(expected_type: Any, value: Json) -> list[WireSchemaViolation]:
    if expected_type is None:
        return []
    try:
        model = _get_adapter(expected_type).validate_python(value, strict=True, by_alias=True, by_name=False)
    except ValidationError as error:
        return [
            WireSchemaViolation(
                tuple(step for step in each["loc"] if not _is_union_member(step)),
                "is missing" if each["type"] == "missing" else f"is invalid ({each['msg']})",
            )
            for each in _select_closest_members(error.errors())
            # JSON Schema counts 60.0 as an integer, and Pydantic's strict mode does not.
            if not (each["type"] == "int_type" and isinstance(each["input"], float) and each["input"].is_integer())
        ]
    return [WireSchemaViolation(location, "is null") for location in _find_null_fields(model, ())]


def _is_union_member(step: str | int) -> bool:
    """Whether `step` of an error's location is the name of a type. The protocol's fields start in lowercase."""
    return isinstance(step, str) and (step[:1].isupper() or "[" in step or step in ("str", "int", "float", "bool"))


def _select_closest_members(errors: list[ErrorDetails], depth: int = 0) -> list[ErrorDetails]:
    """Pydantic reports errors for every member of a union. Keep those of the member that the value resembles most."""
    groups: dict[Location, list[ErrorDetails]] = defaultdict(list)
    for error in errors:
        groups[error["loc"][depth : depth + 1]].append(error)
    selected = {step: _select_closest_members(group, depth + 1) if step else group for step, group in groups.items()}
    if not all(step and _is_union_member(step[0]) for step in selected):
        return [error for group in selected.values() for error in group]

    def measure_distance(group: list[ErrorDetails]) -> tuple[bool, int]:
        has_other_tag = any(each["type"] == "literal_error" and len(each["loc"]) == depth + 2 for each in group)
        return has_other_tag, len(group)

    return min(selected.values(), key=measure_distance)


def iter_results(trace_index: TraceIndex, methods: Container[str]) -> Iterator[ReceivedResult]:
    """The trace's results of `methods`, each with its connection's protocol version."""
    versions = {connected.connection: connected.protocol for connected in trace_index.get_events(ConnectedEvent)}
    pending: dict[tuple[int, str], str] = {}
    for frame, message in trace_index.messages:
        if frame.connection not in versions:
            continue
        match frame.direction, message:
            case "sent", {"id": request_id, "method": str(method)}:
                # Ids restart when the client falls back to another transport, so this may replace an entry.
                pending[frame.connection, str(request_id)] = method
            case "received", {"id": request_id} as reply if "method" not in reply:
                answered_method = pending.pop((frame.connection, str(request_id)), "")
                if answered_method in methods and isinstance(result := reply.get("result"), dict):
                    yield ReceivedResult(frame, answered_method, versions[frame.connection], result)


@cache
def _get_adapter(expected_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(expected_type)


def _find_null_fields(value: Any, location: Location) -> Iterator[Location]:
    """The SDK's types accept null in every optional field. The specification and the TypeScript SDK do not."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find_null_fields(item, (*location, index))
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if name not in value.model_fields_set or field.annotation in (Any, Any | None):
                continue
            child, child_location = getattr(value, name), (*location, field.alias or name)
            yield from [child_location] if child is None else _find_null_fields(child, child_location)
