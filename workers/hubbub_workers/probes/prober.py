"""Orders the search for each tool's working call, and then sends variants of that call."""

import asyncio
import re
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.masking.masker import MASK
from hubbub.core.text import format_excerpt, format_final_quote
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.calls.side_effects import find_writing_tools
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.probes.arguments import variants
from hubbub_workers.probes.arguments.value_policy import contains_address
from hubbub_workers.probes.call_finder import CallFinder
from hubbub_workers.probes.experiments.writes.marked_records import MarkedRecords
from hubbub_workers.probes.seeds import SeedSources, UnreachedTool
from hubbub_workers.probes.session import ProbeSession
from hubbub_workers.probes.side_effects import SideEffectMonitor
from hubbub_workers.probes.targets import ProbeTarget

_MAX_FAILURES_PER_TOOL = 3
_UNUSUAL_VALUE_CASES = (
    ProbeCase.BASELINE,
    ProbeCase.NON_ASCII_TEXT,
    ProbeCase.NON_ASCII_VALUE,
    ProbeCase.UNKNOWN_ID,
    ProbeCase.ALL_OPTIONAL,
)
"""If one of these cases crashes or hangs a tool, the others would most likely do so for the same cause."""
_MAX_SEARCH_PASSES = 5
"""Each pass can reach the consumers of the previous pass's results, so this bounds the length of a chain of ids."""
_EMAIL_PATTERN = re.compile(r"\w@(?![\w.-]*\.invalid\b)[\w-]+\.\w")
_LARGE_SERVER_TOOL_COUNT = 50
_MAX_SEARCHED_TOOL_COUNT = 100
"""Above this count, a tool receives as few repaired calls as on a remote server."""
_VALID_CALL_BUDGET_MS = 4000
"""A tool receives no more valid variants once its successful calls have taken this long in total."""


class ToolProber:
    def __init__(
        self,
        session: ProbeSession,
        targets: list[ProbeTarget],
        build_trace_index: Callable[[], TraceIndex],
        seed_sources: SeedSources,
        marked_records: MarkedRecords,
    ) -> None:
        self._marked_records = marked_records
        self._seed_sources = seed_sources
        self._seeded_tools: set[str] = set()
        self.targets = targets
        self._targets_by_name = {target.name: target for target in targets}
        self._session = session
        self._build_trace_index = build_trace_index
        use_fewer_probes = session.is_remote or len(targets) > _LARGE_SERVER_TOOL_COUNT
        self._max_variants = 6 if use_fewer_probes else 25
        max_repairs = 6 if session.is_remote or len(targets) > _MAX_SEARCHED_TOOL_COUNT else 48
        self._finder = CallFinder(session, targets, marked_records, self._max_variants, max_repairs)
        self._producers_per_search = 1 if max_repairs == 6 else 2
        self.observed_values = self._finder.observed_values
        self._side_effect_monitor = SideEffectMonitor(
            session, max_reads=2 if use_fewer_probes else 8, is_permitted=self._is_permitted
        )

    def index_fixed_call(self, fixed_call: ToolCallEvent) -> None:
        self._finder.index_fixed_call(fixed_call)

    def get_sample_values(self) -> dict[str, list[Any]]:
        """A few real values from read-only results, by `tool.field`."""
        return self.observed_values.get_samples({target.name for target in self.targets if target.is_read_only})

    def remove_scratch_paths(self) -> None:
        self._finder.paths.remove_scratch_paths()

    async def probe_reads(self, *, use_producers: bool = False) -> None:
        """Search for a working call to each unreached read-only tool, and send the variants that are still due."""
        read_targets = [target for target in self.targets if target.is_read_only and not target.successful_calls]
        await self._reach_targets(read_targets)
        if use_producers:
            await self._reach_with_producers(read_targets)
        for target in self.targets:
            if target.is_read_only and (
                not target.variants_sent or (target in read_targets and target.successful_calls)
            ):
                monitored_reads = await self._side_effect_monitor.take_baseline(
                    target.name, self._get_base_arguments(target) or {}
                )
                call_count = len(target.calls)
                await self._send_variants(target)
                if len(target.calls) > call_count:
                    target.has_side_effects |= await self._side_effect_monitor.detect_changes(monitored_reads)
        await self.update_observed_writers()

    async def update_observed_writers(self) -> None:
        """Set each target's `has_side_effects` from the whole trace. Some writes are visible only across several
        probes.
        """
        tool_names = await asyncio.to_thread(find_writing_tools, self._build_trace_index())
        for target in self.targets:
            target.has_side_effects = target.name in tool_names

    async def probe_writes(self) -> None:
        """Probe the writing tools. Destructive ones come last, because other tools may need the created records."""
        write_targets = [target for target in self.targets if not target.is_read_only]
        if not write_targets:
            return
        create_tools = self._marked_records.find_create_tools()
        creators = [target for target in write_targets if target.name in create_tools and not target.is_destructive]
        await self._reach_targets(sorted(creators, key=_count_required_ids))
        await self._reach_with_producers(creators)
        other_targets = [target for target in write_targets if not target.is_teardown]
        await self._reach_targets(other_targets)
        await self._reach_with_producers(other_targets)
        if any(target.successful_calls for target in write_targets):
            for target in self._get_unreached_targets(self.targets):
                if target.is_read_only:
                    self._finder.reset_search(target)
        await self.probe_reads(use_producers=True)
        for target in write_targets:
            await self._reach_targets([target])
            await self._reach_with_producers([target])
            await self._send_variants(target)
        # A tool such as `restore` needs what a later one has removed.
        unreached = self._get_unreached_targets(other_targets)
        for target in (each for each in unreached if each.marked_ids):
            self._marked_records.reset_replacements(target.name)
            self._finder.reset_search(target)
            await self._find_working_call(target)
        await self._reach_with_producers(unreached)
        for target in unreached:
            if target.successful_calls:
                await self._send_variants(target)

    async def probe_drafted_calls(self) -> None:
        """Have a model draft a call for each tool that is still unreached, and probe those that it reaches."""
        outage_tools = self._finder.find_outage_tools()
        targets = [
            target
            for target in self._get_unreached_targets(self.targets)
            if target.calls and target.name not in outage_tools
        ]
        if not (targets and self._seed_sources.draft_calls):
            return
        tools = [
            UnreachedTool(target.tool, [failure.call for failure in self._finder.get_distinct_failures(target)])
            for target in targets
        ]
        drafts = await self._seed_sources.draft_calls(tools, self.get_sample_values())
        for target in targets:
            target.seeds += [draft for draft in drafts.get(target.name, ()) if not _has_recipient(draft)]
        await self.probe_reads()
        for target in targets:
            if not target.is_read_only:
                await self._reach_targets([target])
                if target.successful_calls:
                    await self._send_variants(target)

    def explain_untested(self, target: ProbeTarget) -> tuple[str, str] | None:
        """The reason code and explanation if `target` has no successful call, else None."""
        if target.successful_calls:
            return None
        if self._get_base_arguments(target) is None:
            return "no-arguments", "It needs a URL, a host or another value that probes do not generate."
        if target.has_withheld_probes:
            return "no-own-record", "It would change an existing record, and the check could select none of its own."
        if not target.calls:
            return "no-answer", "No call to it received a response."
        message = ToolCallContext(target.calls[0], target.tool).message
        if target.calls[0].status == "fault":
            return "no-answer", format_excerpt(message)
        if target.name in self._final_outage_tools:
            return "outage", f"Several tools fail with “{format_excerpt(message)}”, whatever their arguments."
        return "refused", f"No generated call succeeded. The first returned {format_final_quote(message)}"

    @cached_property
    def _final_outage_tools(self) -> set[str]:
        """Read only after all probes."""
        return self._finder.find_outage_tools()

    def _is_permitted(self, tool_name: str) -> bool:
        return self._targets_by_name[tool_name].is_permitted(self._session.server)

    def _confirm_side_effects(self) -> None:
        """Keep `has_side_effects`, which ends a tool's probes, only where a detector will report the write."""
        if suspects := [target for target in self.targets if target.has_side_effects]:
            writing_tools = find_writing_tools(self._build_trace_index())
            for target in suspects:
                target.has_side_effects = target.name in writing_tools

    def _get_unreached_targets(self, targets: list[ProbeTarget]) -> list[ProbeTarget]:
        return [
            target
            for target in targets
            if not (target.successful_calls or target.failed_cases) and self._is_permitted(target.name)
        ]

    async def _reach_targets(self, targets: list[ProbeTarget]) -> None:
        """Search in passes while they reach more tools, so that each consumer is tried after its producers."""
        for _ in range(_MAX_SEARCH_PASSES):
            unreached = self._get_unreached_targets(targets)
            for target in unreached:
                await self._find_working_call(target)
                if await self._finder.call_setup_tool(target):
                    await self._find_working_call(target)
            self._confirm_side_effects()
            if not any(target.successful_calls for target in unreached) and not await self._load_seeds(unreached):
                return

    async def _reach_with_producers(self, targets: list[ProbeTarget]) -> None:
        """Search again for each unreached tool, with the records that related tools create or return."""
        for _ in range(self._producers_per_search):
            for target in self._get_unreached_targets(targets):
                if await self._finder.call_producer(target):
                    await self._find_working_call(target)
            self._confirm_side_effects()

    async def _load_seeds(self, targets: list[ProbeTarget]) -> bool:
        """Load the project's earlier calls to `targets`, once for each. Returns whether there are any."""
        names = [target.name for target in targets if target.name not in self._seeded_tools]
        if not (names and self._seed_sources.load_earlier_calls):
            return False
        self._seeded_tools.update(names)
        seeds_by_tool = await self._seed_sources.load_earlier_calls(names)
        for name, seeds in seeds_by_tool.items():
            target = self._targets_by_name[name]
            target.seeds += [
                seed
                for seed in seeds
                if MASK not in format_json(seed) and (target.is_read_only or not _has_recipient(seed))
            ]
        return any(seeds_by_tool.values())

    async def _find_working_call(self, target: ProbeTarget) -> None:
        if target.is_read_only:
            await self._find_working_read(target)
        else:
            await self._find_working_write(target)

    async def _find_working_write(self, target: ProbeTarget) -> None:
        candidates = self._marked_records.prefer_new_ids(target.name, self._finder.build_probes(target))
        await self._finder.find_working_call(
            target, (probe for probe in candidates if self._finder.can_send(target, probe))
        )

    async def _find_working_read(self, target: ProbeTarget) -> None:
        if not self._is_permitted(target.name) or not (probes := self._finder.build_probes(target)):
            return
        monitored_reads = await self._side_effect_monitor.take_baseline(target.name, probes[0].arguments)
        await self._finder.find_working_call(target, probes)
        target.has_side_effects |= await self._side_effect_monitor.detect_changes(monitored_reads)
        if (
            target.successful_calls
            and not target.has_side_effects
            and target.name not in self._session.requested_features
        ):
            target.has_side_effects = await self._side_effect_monitor.register_read(target.successful_calls[0])

    async def _send_variants(self, target: ProbeTarget) -> None:
        target.variants_sent = True
        base_arguments, generator = self._get_base_arguments(target), self._finder.create_value_generator(target)
        if base_arguments is None or not self._is_permitted(target.name):
            return
        # More valid calls to a destructive tool would delete the records that later probes need.
        valid_probes = (
            variants.generate_valid_probes(target.schema, generator, base_arguments)
            if not target.is_destructive
            else iter(())
        )
        for probes in (valid_probes, variants.generate_invalid_probes(target.schema, base_arguments)):
            for probe in islice(
                (probe for probe in probes if self._finder.can_send(target, probe)), self._max_variants
            ):
                if len(target.failed_cases) >= (_MAX_FAILURES_PER_TOOL if target.successful_calls else 1):
                    return
                if probes is valid_probes and (
                    self._session.omits_optional_probes
                    or sum(call.ms for call in target.successful_calls) > _VALID_CALL_BUDGET_MS
                ):
                    break
                if target.failed_cases.isdisjoint(
                    _UNUSUAL_VALUE_CASES if probe.case in _UNUSUAL_VALUE_CASES else [probe.case]
                ):
                    await self._finder.send_probe(target, probe)

    def _get_base_arguments(self, target: ProbeTarget) -> Json | None:
        if target.successful_calls:
            return dict(target.successful_calls[0].arguments)
        if target.calls:
            return dict(target.calls[0].arguments)
        return target.tried_arguments[0] if target.tried_arguments else None


def _count_required_ids(target: ProbeTarget) -> int:
    return sum(target.schema.fields[name].is_id for name in target.schema.required)


def _has_recipient(arguments: Json) -> bool:
    """Whether `arguments` could make the server contact a host or a person."""
    return contains_address(arguments) or bool(_EMAIL_PATTERN.search(format_json(arguments)))
