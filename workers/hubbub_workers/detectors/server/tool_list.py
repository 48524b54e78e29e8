"""A tool list that violates the schema of the negotiated protocol version. Validating clients reject all of it."""

from collections.abc import Iterator

from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind
from hubbub_workers.detectors.server.wire_schema import WireSchemaViolation, find_violations, iter_results
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.inspection.text import format_name_list

_METHOD = "tools/list"
_VALID_ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_CONSEQUENCE = "Clients that validate the list reject all of it, and lose every tool."


def detect_invalid_list_envelope(trace_index: TraceIndex) -> Iterator[Detection]:
    """Validate the result's fields other than `tools`. Conversations are skipped, because this parses frames."""
    if trace_index.started.kind not in ConversationKind.PROBE_KINDS:
        return
    for frame, _, version, result in iter_results(trace_index, [_METHOD]):
        envelope: Json = result | {"tools": []}
        if version in MODERN_PROTOCOL_VERSIONS and envelope.get("nextCursor") is None:
            envelope.pop("nextCursor", None)  # This version's pagination rules treat null as the last page.
        if violations := find_violations(_METHOD, version, envelope):
            problems = ", ".join(f"`{each.field}` {each.problem}" for each in violations)
            yield trace_index.build_server_detection(
                "protocol-violation",
                "error",
                [frame],
                key="list-envelope",
                clients=[
                    name for name, each in trace_index.profiles.items() if version in build_handshake(each).versions
                ],
                title=f"The tools/list result is not valid in protocol version {version}",
                detail=f"{problems}. {_CONSEQUENCE}",
                fix=f"Correct {format_name_list([each.field for each in violations])} in the tools/list result. "
                "Omit an optional field that has no value.",
                loss_scope="server",
            )


def find_tool_violations(tool: Json, version: str) -> list[WireSchemaViolation]:
    """How the definition `tool` violates `version`, with locations relative to the definition."""
    violations = find_violations(_METHOD, version, _VALID_ENVELOPE | {"tools": [tool]})
    return [WireSchemaViolation(violation.location[2:], violation.problem) for violation in violations]


def build_definition_detections(violations: dict[str, WireSchemaViolation], version: str) -> Iterator[Detection]:
    """Detections without clients or events, from the first violation of each tool, by tool name."""
    for name, violation in violations.items():
        field, problem = violation.field, violation.problem
        yield Detection(
            kind="protocol-violation",
            severity="error",
            tool=name,
            key="definition",
            shared_cause=f"definition-{field}",
            clients=[],
            events=[],
            title=f"The `{field}` of {name} is not valid",
            detail=f"In `{name}`, `{field}` {problem}, which protocol version {version} does not allow. {_CONSEQUENCE}",
            fix=f"Give `{field}` of `{name}` the type that the protocol specifies, or omit it if it is optional.",
            loss_scope="server",
        )
