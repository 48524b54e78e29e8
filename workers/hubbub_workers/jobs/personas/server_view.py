"""The tools and the sample records that one identity sees, formatted for the author's prompt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.text import truncate_with_ellipsis
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.records import read_record_list, read_records
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema

MAX_LISTED_TOOLS = 80
_MAX_RECORDS_PER_TOOL = 15
_MIN_CHARS_PER_TOOL = 300

SampleRecords = dict[str, list[str]]
"""Distinct records as JSON texts, by the tool that returned them."""


@dataclass
class ServerView:
    instructions: str
    tools: dict[str, Json]
    """The tools that a model sees, by name, starting with those that users may call."""
    callable_tools: set[str]
    read_only_tools: set[str]
    samples: SampleRecords

    def format_tools(self, max_chars: int) -> str:
        """One line for each tool. If all exceed `max_chars`, long lines keep only the names of the parameters."""
        tools = list(self.tools.values())[:MAX_LISTED_TOOLS]
        lines = [self._format_tool(tool, get_description(tool), get_input_schema(tool)) for tool in tools]
        if sum(map(len, lines)) > max_chars:
            line_limit = max_chars // len(tools)
            for index, tool in enumerate(tools):
                if len(lines[index]) > line_limit:
                    names = list(get_properties(get_input_schema(tool)))
                    line = self._format_tool(tool, get_description(tool)[: line_limit // 2], names)
                    lines[index] = truncate_with_ellipsis(line, line_limit)
        return "\n".join(lines)

    def find_foreign_samples(self, other_views: Iterable[ServerView]) -> SampleRecords:
        """The records of `other_views` that this view lacks."""
        samples: SampleRecords = {}
        for view in other_views:
            for tool, records in view.samples.items():
                known_records = {*self.samples.get(tool, ()), *samples.get(tool, ())}
                if new_records := [record for record in records if record not in known_records]:
                    samples.setdefault(tool, []).extend(new_records)
        return samples

    def _format_tool(self, tool: Json, description: str, parameters: object) -> str:
        access = "reads" if tool["name"] in self.read_only_tools else "may write"
        return f"{tool['name']} ({access}): {format_json(description)} {format_json(parameters)}"


def collect_samples(calls: Iterable[ToolCallEvent]) -> SampleRecords:
    """The records of the successful `calls`. A tool's first entry has the values beside its list, such as a total."""
    samples: dict[str, dict[str, None]] = {}
    for call in calls:
        if call.status != "ok" or call.identity or call.probe_case == ProbeCase.UNKNOWN_ID:
            continue
        records, record_list = read_records(call), read_record_list(call)
        is_list = record_list is not None and record_list.records == records
        # An experiment may fetch a record that this identity should not see. Its lists contribute later pages.
        if call.probe_case == ProbeCase.EXPERIMENT and not is_list:
            continue
        if call.tool not in samples:
            envelope = {"beside the list": record_list.envelope} if record_list and is_list else {}
            samples[call.tool] = {format_json({"first call": call.arguments, **envelope}): None}
        values = records if records or is_list else [get_result_text(call)]
        samples[call.tool] |= dict.fromkeys(map(format_json, values[:_MAX_RECORDS_PER_TOOL]))
    return {tool: list(records)[: _MAX_RECORDS_PER_TOOL + 1] for tool, records in samples.items()}


def format_samples(samples: Mapping[str, list[str]], max_chars: int) -> str:
    """Divide `max_chars` between the tools. A record is cut only if no whole record of its tool fits."""
    lines = []
    tool_limit = max(_MIN_CHARS_PER_TOOL, max_chars // max(1, len(samples)))
    for tool, records in list(samples.items())[: max_chars // tool_limit]:
        lines.append(f"{tool}:")
        remaining_chars = tool_limit
        for index, record in enumerate(records):
            if len(record) > remaining_chars and index > 1:
                break
            lines.append(truncate_with_ellipsis(record, max(remaining_chars, _MIN_CHARS_PER_TOOL)))
            remaining_chars -= len(record)
    return "\n".join(lines) or "(none)"
