"""Sends a tool's probes, and searches for a call that works."""

from collections.abc import Iterable, Iterator
from itertools import islice

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import DECLARED_VALUE_CASES, ProbeCase
from hubbub_workers.inspection.failure_causes import find_outage_calls, find_setup_tools
from hubbub_workers.inspection.identifiers import contains_any_word
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.probes.arguments import variants
from hubbub_workers.probes.arguments.observed_values import ObservedValueIndex
from hubbub_workers.probes.arguments.paths import PathProvider, is_path_argument, iter_path_values
from hubbub_workers.probes.arguments.repairs import RepairSources, generate_linked_probes, generate_repairs
from hubbub_workers.probes.arguments.scopes import iter_scopes
from hubbub_workers.probes.arguments.tool_roles import SELECTION_VERBS
from hubbub_workers.probes.arguments.value_generator import ValueGenerator
from hubbub_workers.probes.arguments.value_policy import build_unused_name
from hubbub_workers.probes.arguments.variants import Probe
from hubbub_workers.probes.experiments.writes.marked_records import MarkedRecords
from hubbub_workers.probes.producers import can_repeat_call, generate_producer_arguments, rank_producers
from hubbub_workers.probes.repair_search import FailureIndex
from hubbub_workers.probes.session import ProbeSession
from hubbub_workers.probes.targets import ProbeTarget, is_working_call

_MAX_SETUP_TOOLS = 2
_MAX_LINKED_PROBES = 6
_REPAIR_BUDGET_MS = 8000
"""A tool receives no more repaired calls once its calls have taken this long in total."""


class CallFinder:
    def __init__(
        self,
        session: ProbeSession,
        targets: list[ProbeTarget],
        marked_records: MarkedRecords,
        max_probes: int,
        max_repairs: int,
    ) -> None:
        """`max_probes` limits the initial probes of each search, and `max_repairs` a tool's repairs in all searches."""
        self.observed_values = ObservedValueIndex()
        self.paths = PathProvider(session.server)
        self._session = session
        self._marked_records = marked_records
        self._targets_by_name = {target.name: target for target in targets}
        self._max_probes = max_probes
        self._max_repairs = max_repairs
        self._has_write_targets = any(not session.server.is_tool_read_only(target.tool) for target in targets)
        self._working_calls: list[ToolCallEvent] = []
        self._failures = {target.name: FailureIndex() for target in targets}
        self._model: ServerModel | None = None
        """Built from `_working_calls` on demand."""
        self._fixed_paths: set[str] = set()
        self._attempted_setups: set[tuple[str, str]] = set()
        self._linked_producers: set[tuple[str, str]] = set()

    def index_fixed_call(self, call: ToolCallEvent) -> None:
        if call.status != "ok":
            return
        self.observed_values.index_call(call)
        if (target := self._targets_by_name.get(call.tool)) and is_working_call(ToolCallContext(call, target.tool)):
            target.successful_calls.append(call)
            self._working_calls.append(call)
            self._fixed_paths.update(iter_path_values(target.schema, call.arguments, target.name))

    def create_value_generator(self, target: ProbeTarget) -> ValueGenerator:
        suggest_paths = self.paths.create_scratch_paths if self._is_confined(target) else self.paths.suggest_read_paths
        return ValueGenerator(
            target.tool,
            self.observed_values,
            writes=not target.is_read_only or self._is_confined(target),
            suggest_paths=suggest_paths,
        )

    def can_send(self, target: ProbeTarget, probe: Probe) -> bool:
        """Whether the arguments are new and, for a write, have only scratch paths or those of a fixed call."""
        return probe.arguments not in target.tried_arguments and self._has_permitted_paths(target, probe.arguments)

    def _has_permitted_paths(self, target: ProbeTarget, arguments: Json) -> bool:
        if not self._is_confined(target):
            return True
        # For an omitted path, even a required one, a handler may default to its working directory.
        has_all_paths = all(
            isinstance(scope.values.get(name), str)
            for scope in iter_scopes(target.schema, arguments)
            for name, field in scope.schema.fields.items()
            if is_path_argument(field, target.name)
        )
        if target.is_file_reader:
            return has_all_paths
        return has_all_paths and all(
            self.paths.is_scratch_path(path) or path in self._fixed_paths
            for path in iter_path_values(target.schema, arguments, target.name)
        )

    def build_probes(self, target: ProbeTarget) -> list[Probe]:
        """The unsent seeds and initial probes of `target`. If there are none, its first unsent repaired calls."""
        if target.successful_calls or target.failed_cases:
            return []
        seeds = [Probe(ProbeCase.SEED, seed) for seed in target.seeds if target.schema.is_valid_value(seed)]
        probes = [*seeds, *variants.generate_initial_probes(target.schema, self.create_value_generator(target))]
        unique = {format_json(probe.arguments): probe for probe in reversed(probes)}
        unsent = [
            probe for probe in probes if unique[format_json(probe.arguments)] is probe and self.can_send(target, probe)
        ][: self._max_probes]
        return unsent or list(islice(self._iter_repairs(target), 1))

    async def find_working_call(self, target: ProbeTarget, probes: Iterable[Probe]) -> None:
        """Send `probes` until one succeeds. If none does, repair the failed calls."""
        for probe in probes:
            # If the baseline call fails, every optional argument is tried, because any one of several may suffice.
            is_comparing_optionals = (
                target.is_read_only
                and probe.case == ProbeCase.OPTIONAL
                and target.successful_calls
                and target.successful_calls[0].probe_case == ProbeCase.OPTIONAL
            )
            if target.failed_cases or (target.successful_calls and not is_comparing_optionals):
                return
            await self.send_probe(target, probe)
        await self._repair_calls(target)

    async def call_setup_tool(self, target: ProbeTarget) -> bool:
        """Call a permitted tool that an error of `target` names. If that works, `target` may repeat its probes."""
        if target.successful_calls or target.failed_cases:
            return False
        messages = "\n".join(failure.message for failure in self.get_distinct_failures(target))
        for name in find_setup_tools(messages, target.name, self._targets_by_name)[:_MAX_SETUP_TOOLS]:
            setup = self._targets_by_name[name]
            is_new = (target.name, name) not in self._attempted_setups
            if not is_new or setup.is_destructive or not setup.is_permitted(self._session.server):
                continue
            self._attempted_setups.add((target.name, name))
            success_count = len(setup.successful_calls)
            if success_count:
                await self.send_probe(setup, Probe(ProbeCase.SEED, setup.successful_calls[0].arguments))
            else:
                await self.find_working_call(setup, self.build_probes(setup))
            if len(setup.successful_calls) > success_count:
                self.reset_search(target)
                return True
        return False

    async def call_producer(self, target: ProbeTarget) -> bool:
        """Seed `target` from the next related tool, after repeating its call if that creates or lists records.

        Returns whether there was such a tool.
        """
        failures = self.get_distinct_failures(target)
        if target.successful_calls or target.failed_cases or not (failures and self._has_time_budget(target)):
            return False
        producers = (
            each
            for each in rank_producers(target, failures, self._targets_by_name.values())
            if (target.name, each.name) not in self._linked_producers
            and each.is_permitted(self._session.server)
            and not each.failed_cases
        )
        if not (producer := next(producers, None)):
            return False
        self._linked_producers.add((target.name, producer.name))
        new_call = await self._repeat_call(producer, target) if can_repeat_call(producer) else None
        sources, call = self._build_repair_sources(target), new_call or producer.successful_calls[0]
        bases = self._failures[target.name].get_best_failures(2)
        probes = variants.interleave_probes([generate_linked_probes(each, sources, call) for each in bases])
        seeds = [probe.arguments for probe in islice(probes, min(_MAX_LINKED_PROBES, self._max_repairs // 2))]
        if new_call and not producer.is_reader:
            # The server's state has changed, so a call that has failed may now work.
            seeds += [each.arguments for each in bases]
        if not producer.is_reader:
            # A repair with the same ids was sent with other records in their place. A seed keeps the probes' own ids.
            target.tried_arguments[:] = [each for each in target.tried_arguments if each not in seeds]
        target.seeds[:0] = seeds
        target.repair_count = min(target.repair_count, self._max_repairs - self._max_repairs // 8)
        return True

    async def _repeat_call(self, producer: ProbeTarget, consumer: ProbeTarget) -> ToolCallEvent | None:
        """A new working call to `producer`, or None. A record that it creates has a name that only `consumer` uses."""
        success_count = len(producer.successful_calls)
        for arguments in generate_producer_arguments(producer, build_unused_name(consumer.name)):
            if self._has_permitted_paths(producer, arguments):
                await self.send_probe(producer, Probe(ProbeCase.SEED, arguments))
            if len(producer.successful_calls) > success_count:
                return producer.successful_calls[-1]
        return None

    def reset_search(self, target: ProbeTarget) -> None:
        """Allow the failed calls of `target` to be sent again, after the server's state has changed."""
        target.tried_arguments.clear()
        target.repair_count = min(target.repair_count, self._max_repairs // 2)

    async def send_probe(self, target: ProbeTarget, probe: Probe) -> None:
        target.tried_arguments.append(probe.arguments)
        if not target.is_read_only:
            if not (confined := await self._confine_probe(target, probe)):
                return
            probe = confined
        call = await self._session.send_probe(target.name, probe.arguments, probe.tag)
        if call is None or call.status == "fault":
            target.failed_cases.add(probe.case)
        if call is None:
            return
        target.calls.append(call)
        if call.status == "fault" and len(target.failed_cases) == 1 and self._session.has_process_exited:
            # The control for a crash: an earlier call may have caused it.
            await self._session.send_probe(target.name, probe.arguments, probe.tag)
        if probe.case in variants.INVALID_CASES or call.status == "fault":
            return
        context = ToolCallContext(call, target.tool)
        if is_working_call(context) or self._is_first_input_request(target):
            if not target.successful_calls:
                self._working_calls.append(call)
                self._model = None
            target.successful_calls.append(call)
            self.observed_values.index_call(call)
        elif not target.successful_calls:
            self._failures[target.name].add_failure(context)
            self.paths.record_error(target.name, context.message)
        elif probe.control:
            await self.send_probe(target, probe.control)
        elif probe.case in DECLARED_VALUE_CASES and not target.is_read_only:
            # An earlier write, such as one that created the same record, may be the cause and not the value.
            control = Probe(ProbeCase.STATE_CONTROL, dict(target.successful_calls[0].arguments), probe.argument)
            await self.send_probe(target, control)

    async def _confine_probe(self, target: ProbeTarget, probe: Probe) -> Probe | None:
        """`probe` with the check's own records. None if there are none, or if that call has already been sent."""
        confined = await self._marked_records.confine_probe(target.name, probe)
        target.has_withheld_probes |= confined is None and probe.case == ProbeCase.BASELINE
        if confined and confined.arguments != probe.arguments:
            if confined.arguments in target.tried_arguments and probe.case != ProbeCase.STATE_CONTROL:
                return None
            target.tried_arguments.append(confined.arguments)
            target.marked_ids |= {
                name: value for name, value in confined.arguments.items() if value != probe.arguments[name]
            }
        return confined

    def get_distinct_failures(self, target: ProbeTarget) -> list[ToolCallContext]:
        """The first call with each error, before `target` had a working call."""
        return self._failures[target.name].distinct_calls

    def find_outage_tools(self) -> set[str]:
        """The tools without a working call that fail only with an error that is independent of the input."""
        targets = self._targets_by_name
        failures = {name: [] if targets[name].successful_calls else each.calls for name, each in self._failures.items()}
        outage_calls = find_outage_calls(failures, lambda _: True)
        return {
            name
            for name, calls in failures.items()
            if calls and outage_calls.issuperset(calls) and not find_setup_tools(calls[0].message, name, targets)
        }

    async def _repair_calls(self, target: ProbeTarget) -> None:
        for probe in islice(self._iter_repairs(target), self._max_repairs // 2):
            target.repair_count += 1
            await self.send_probe(target, probe)

    def _has_repair_budget(self, target: ProbeTarget) -> bool:
        return target.repair_count < self._max_repairs and self._has_time_budget(target)

    def _has_time_budget(self, target: ProbeTarget) -> bool:
        return not self._session.omits_optional_probes and sum(call.ms for call in target.calls) < _REPAIR_BUDGET_MS

    def _iter_repairs(self, target: ProbeTarget) -> Iterator[Probe]:
        """Unsent repaired calls, until `target` has a working call or no budget."""

        def generate_unsent_repairs(failure: ToolCallContext) -> Iterator[Probe]:
            for probe in generate_repairs(failure, self._build_repair_sources(target)):
                if self.can_send(target, probe) and target.schema.is_valid_value(probe.arguments):
                    yield probe

        repairs = self._failures[target.name].iter_repairs(generate_unsent_repairs)
        while not (target.successful_calls or target.failed_cases) and self._has_repair_budget(target):
            if not (probe := next(repairs, None)):
                return
            yield probe

    def _build_repair_sources(self, target: ProbeTarget) -> RepairSources:
        self._model = self._model or ServerModel(
            (each.tool for each in self._targets_by_name.values()), self._working_calls
        )
        generator = self.create_value_generator(target)
        return RepairSources(target.schema, generator, self._model, self._working_calls, target.marked_ids)

    def _is_confined(self, target: ProbeTarget) -> bool:
        """Whether `target` may write to its paths, or may select the directory that other tools write to."""
        return not self._session.server.is_tool_read_only(target.tool) or (
            self._has_write_targets
            and contains_any_word(target.name, SELECTION_VERBS)
            and any(is_path_argument(field, target.name) for field in target.schema.fields.values())
        )

    def _is_first_input_request(self, target: ProbeTarget) -> bool:
        """The check declines forms and sampling, so the first call that requests either has got as far as it can."""
        features = self._session.requested_features.get(target.name, set())
        return bool(features - {"roots"}) and not target.successful_calls
