"""Selects and orders the tools to probe, and records why others are skipped."""

from dataclasses import dataclass, field

from hubbub import Json
from hubbub.schemas.events import NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.tool_names import DESTRUCTIVE_VERBS
from hubbub_workers.inspection.error_as_success import is_error_as_success
from hubbub_workers.inspection.failure_reports import is_failure_report
from hubbub_workers.inspection.identifiers import contains_any_word, split_identifier
from hubbub_workers.inspection.missing_records import is_missing_record_result
from hubbub_workers.inspection.refusals import is_refusal
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_nested
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema
from hubbub_workers.probes.arguments.tool_roles import CREATE_VERBS, TEARDOWN_VERBS, is_file_reader, is_named_as_read

_ADD_CALL_FIX = "Add a call that works under `calls` in the suite. Probes then start from its arguments."
_WRITE_REASONS = {
    "writes": "It is not marked read-only, and probes may not write.",
    "named-as-write": "It is marked read-only, but its name describes a write.",
    "observed-writing": "It is marked read-only, but a check observed it writing.",
}
_FIXES = {
    "observed-writing": "Fix the `annotation-mismatch` finding, and check again.",
    "writes": "List those that only read under `server.read_only`. On test data, let probes write "
    "(CLI: --probe-writes).",
    "named-as-write": "If it only reads, list it under `server.read_only`. If not, correct its `readOnlyHint`.",
    "no-arguments": _ADD_CALL_FIX,
    "refused": _ADD_CALL_FIX,
    "no-own-record": "Return the id of a new record from the tool that creates it, or add a call under `calls`.",
    "outage": "Start or configure what the server depends on, and check again.",
    "task-only": "Let the tool also run as a plain call.",
    "no-answer": "Fix what the other findings report, and check again.",
    "stopped": "Fix what stopped the check, or name fewer tools under `server.tools`.",
    "too-many": "Check the others in a second run, by naming them under `server.tools`.",
}


@dataclass(eq=False)
class ProbeTarget:
    """A tool and the state of its probes."""

    tool: Json
    is_read_only: bool
    calls: list[ToolCallEvent] = field(default_factory=list)
    successful_calls: list[ToolCallEvent] = field(default_factory=list)
    tried_arguments: list[Json] = field(default_factory=list)
    seeds: list[Json] = field(default_factory=list)
    """Arguments to try before generated ones."""
    repair_count: int = 0
    failed_cases: set[ProbeCase] = field(default_factory=set)
    """The cases that ended in a fault, or were left pending."""
    marked_ids: Json = field(default_factory=dict)
    """The ids of the marked records that this tool has received, by argument."""
    has_withheld_probes: bool = False
    """Whether a baseline probe was not sent, because it would have selected an existing record."""
    has_side_effects: bool = False
    variants_sent: bool = False

    def __post_init__(self) -> None:
        self.name: str = self.tool["name"]
        self.is_destructive = not self.is_read_only and bool(
            DESTRUCTIVE_VERBS.intersection(split_identifier(self.name))
        )
        self.is_reader = self.is_read_only or is_named_as_read(self.tool)
        self.is_file_reader = is_file_reader(self.tool)
        self.is_teardown = not self.is_read_only and contains_any_word(self.name, TEARDOWN_VERBS)
        self.schema = resolve_input_schema(self.tool)

    def is_permitted(self, server: Server) -> bool:
        """Whether the write guard still permits probes of this tool, given what they have observed so far."""
        guard = server.copy_with_observed_writers([self.name]) if self.has_side_effects else server
        return guard.can_call_tool(self.tool, server.probe_writes)


def is_working_call(context: ToolCallContext) -> bool:
    """Whether the call exercised its tool: it neither failed nor only reported a missing record or a refusal."""
    return context.call.status == "ok" and not (
        is_error_as_success(context, [])
        or is_missing_record_result(context)
        or is_failure_report(context)
        or is_refusal(context)
    )


class UntestedTools:
    """The tools that were not exercised, by reason."""

    def __init__(self) -> None:
        self._reasons: dict[str, tuple[str, str]] = {}

    @property
    def explanations(self) -> dict[str, str]:
        return {tool: explanation for tool, (_, explanation) in self._reasons.items()}

    def add_tool(self, tool: str, reason: str, explanation: str) -> None:
        self._reasons[tool] = (reason, explanation)

    def remove_tool(self, tool: str) -> None:
        self._reasons.pop(tool, None)

    def build_notes(self) -> list[NoteEvent]:
        groups: dict[tuple[str, str], list[str]] = {}
        for tool, reason in self._reasons.items():
            groups.setdefault(reason, []).append(tool)
        return [
            NoteEvent(
                topic=NoteTopic.UNTESTED,
                text=f"{format_name_list(tools)}: {explanation}",
                data={"reason": reason, "tools": tools, "fix": _FIXES[reason]},
            )
            for (reason, explanation), tools in groups.items()
        ]


def select_probe_targets(
    tools: list[Json], server: Server, max_count: int, untested: UntestedTools
) -> list[ProbeTarget]:
    """Up to `max_count` targets: reads first, tools that need no id first, and destructive tools last.

    Adds the other `tools` to `untested`.
    """
    targets = []
    for tool in tools:
        if skip_reason := _find_skip_reason(tool, server):
            untested.add_tool(tool["name"], *skip_reason)
        else:
            targets.append(ProbeTarget(tool, is_read_only=server.is_marked_read_only(tool)))
    targets.sort(key=_rank_target)
    for target in targets[max_count:]:
        untested.add_tool(target.name, "too-many", f"One check probes at most {max_count} tools.")
    return targets[:max_count]


def _find_skip_reason(tool: Json, server: Server) -> tuple[str, str] | None:
    if not server.can_call_tool(tool, server.probe_writes):
        reason = server.get_write_reason(tool) or "writes"
        return reason, _WRITE_REASONS[reason]
    if get_nested(tool, "execution", "taskSupport") == "required":
        return "task-only", "It runs only as a task, which probes do not start."
    return None


def _rank_target(target: ProbeTarget) -> tuple[bool, bool, bool, bool, int]:
    is_create = not target.is_read_only and contains_any_word(target.name, CREATE_VERBS)
    argument_cost = sum(1 + target.schema.fields[name].is_id for name in target.schema.required)
    if target.is_teardown:
        # A tool with more arguments removes less: a child record before its parent, and `clear_all` last.
        return True, True, not argument_cost, target.is_destructive, -argument_cost
    return not target.is_read_only, False, False, not is_create, argument_cost
