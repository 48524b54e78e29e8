"""Reads from a conversation's trace what a tool call may have generated."""

from hubbub.schemas.events import ToolCallEvent, ToolResultEvent, ToolsListedEvent
from hubbub.schemas.model_logs import ModelLog
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events, index_tools_by_name
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.inspection.write_effects import infer_write_effect, list_referenced_records, may_tool_write
from hubbub_workers.runner.reuse.generated_values import CallEvidence


def collect_call_evidence(call_id: str, trace: Trace, log: ModelLog, server: Server) -> CallEvidence:
    """`log` is the recording. There is no evidence for a call that did not reach the tested server."""
    call = next((call for call in filter_events(ToolCallEvent, trace.events) if call.call_id == call_id), None)
    definitions = index_tools_by_name(filter_events(ToolsListedEvent, trace.events))
    if call is None or call.tool not in definitions:
        return CallEvidence()
    tool = ServerModel(definitions.values()).tools[call.tool]
    created_id = entity = None
    if call.status == "ok" and may_tool_write(server, tool):
        effect, records = infer_write_effect(tool, call)
        if effect == "created":
            entity = tool.entity.rpartition("_")[2]
            created_id = next((key.id for key in records if key not in list_referenced_records(tool, call)), None)
    names = [
        name for tool_name, each in definitions.items() for name in (tool_name, *get_properties(get_input_schema(each)))
    ]
    words = frozenset(word for name in names for word in split_identifier(name))
    return CallEvidence(log.call_ms.get(call_id, 0), call.ms, created_id, entity, words)


def find_tool_name(call_id: str, trace: Trace) -> str | None:
    results = (result for result in filter_events(ToolResultEvent, trace.events) if result.call_id == call_id)
    return next((result.tool or result.other_tool or result.name for result in results), None)
