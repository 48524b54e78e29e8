"""Runs the check's read experiments on a cause from conversations, seeded with those conversations' calls."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from hubbub.core.json_codec import format_json
from hubbub.core.masking.masker import MASK
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import Hypothesis
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.context import RunEnvironment
from hubbub_workers.inspection.json_schema import get_required_names
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.jobs.conclude.diagnosis.cases import DiagnosisCase
from hubbub_workers.jobs.replay.reproduction import apply_persona_to_suite
from hubbub_workers.mcp_client import ServerFaultError
from hubbub_workers.probes.client_handshakes import select_most_capable_profile
from hubbub_workers.probes.experiments.registry import DIAGNOSIS_HYPOTHESIS_SOURCES, HypothesisSource
from hubbub_workers.probes.experiments.runner import open_experiment_session, run_experiments
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.wrapped_arguments import unwrap_arguments
from hubbub_workers.probes.session import ProbeAbortedError

_MAX_SEED_CALLS = 12


def needs_experiment(case: DiagnosisCase) -> bool:
    """Whether the kind of `case` has a read experiment that the check did not decide."""
    is_decided = any(record.result.status != "inconclusive" for record in case.experiments)
    return case.group.example.kind in DIAGNOSIS_HYPOTHESIS_SOURCES and not is_decided


async def run_case_experiments(environment: RunEnvironment, suite: Suite, case: DiagnosisCase, trace: Trace) -> None:
    """Test `case` on a new connection, and record the results in `trace`. `suite` must deny probe writes."""
    kind = case.group.example.kind
    # An exposure experiment compares the identities itself, and needs the server's own credentials as its control.
    if kind != "data-exposure":
        suite = apply_persona_to_suite(suite, case.examples[0].persona)

    def form_hypotheses(source: HypothesisSource, session: ExperimentSession) -> Iterator[Hypothesis]:
        return filter(case.group.is_tested_by, source(session))

    profile = select_most_capable_profile(environment.profiles)
    with suppress(ServerFaultError, ProbeAbortedError):
        async with open_experiment_session(suite, profile, network=environment.network, trace=trace) as session:
            await _send_seed_calls(session, case)
            sources = DIAGNOSIS_HYPOTHESIS_SOURCES[kind]
            await run_experiments(session, [partial(form_hypotheses, source) for source in sources])


async def _send_seed_calls(session: ExperimentSession, case: DiagnosisCase) -> None:
    """Repeat the conversations' reads, also with only their required arguments, which gives an unfiltered list."""
    calls = [call for example in case.examples for call in filter_events(ToolCallEvent, example.events)]
    seeds = {}
    for call in sorted(calls, key=lambda call: call.tool not in case.group.tools):
        if session.is_read_only(call.tool) and isinstance(call.arguments, dict):
            required_names = get_required_names(get_input_schema(session.tools[call.tool]))
            values = unwrap_arguments(call.arguments, session.wrappers.get(call.tool))
            required = {name: value for name, value in values.items() if name in required_names}
            for arguments in (session.wrap_arguments(call.tool, required), call.arguments):
                seeds[call.tool, format_json(arguments, sort_keys=True)] = arguments
    for (tool, arguments_json), arguments in list(seeds.items())[:_MAX_SEED_CALLS]:
        if session.can_call_tool(tool) and MASK not in arguments_json:
            await session.probes.send_probe(tool, arguments, {"case": ProbeCase.BASELINE})
