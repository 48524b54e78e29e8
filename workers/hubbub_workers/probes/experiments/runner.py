"""Runs experiments, and records each result in the trace."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.experiments import ExperimentRecord, ExperimentResult, Hypothesis, collect_decided_fingerprints
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError
from hubbub_workers.probes.experiments.registry import EXPERIMENTS, HypothesisSource
from hubbub_workers.probes.experiments.results import InconclusiveError, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.session import ProbeAbortedError, ProbeSession

logger = logging.getLogger(__name__)


async def run_experiments(session: ExperimentSession, sources: Iterable[HypothesisSource]) -> None:
    """Test each hypothesis from `sources` that the trace has not decided. Raises ProbeAbortedError."""
    decided_fingerprints = collect_decided_fingerprints(session.trace.events)
    for form_hypotheses in sources:
        try:
            hypotheses = list(form_hypotheses(session))
        except Exception:
            logger.exception("forming hypotheses failed in %s", form_hypotheses)
            continue
        for hypothesis in hypotheses:
            if hypothesis.fingerprint in decided_fingerprints:
                continue
            if (await run_experiment(session, hypothesis)).status != "inconclusive":
                decided_fingerprints.add(hypothesis.fingerprint)


async def run_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Test `hypothesis`, and add the result to the trace. Raises ProbeAbortedError."""
    try:
        result = _refute_if_removed(session, hypothesis) or await EXPERIMENTS[hypothesis.kind, hypothesis.variant](
            session, hypothesis
        )
    except InconclusiveError as error:
        result = ExperimentResult(status="inconclusive", detail=str(error))
    except ServerFaultError as error:
        result = ExperimentResult(status="inconclusive", detail=error.fault.detail)
    except ProbeAbortedError:
        raise
    except Exception as error:
        # An experiment reads untrusted results, and its failure must not discard the rest of the check.
        logger.exception("the experiment %s/%s failed", hypothesis.kind, hypothesis.variant)
        result = ExperimentResult(status="inconclusive", detail=f"The experiment raised {type(error).__name__}.")
    session.trace.add_event(ExperimentRecord(hypothesis=hypothesis, result=result).to_note())
    return result


async def replay_experiments(
    suite: Suite, profile: ClientProfile, hypotheses: Iterable[Hypothesis], *, network: NetworkContext, trace: Trace
) -> None:
    """Test `hypotheses` on a new connection. If the server fails, `trace` has no result for the remaining ones."""
    with suppress(ServerFaultError, ProbeAbortedError):
        async with open_experiment_session(suite, profile, network=network, trace=trace) as session:
            for hypothesis in hypotheses:
                await run_experiment(session, hypothesis)


@asynccontextmanager
async def open_experiment_session(
    suite: Suite, profile: ClientProfile, *, network: NetworkContext, trace: Trace
) -> AsyncIterator[ExperimentSession]:
    """Open a new connection, and list its tools. Raises ServerFaultError and ProbeAbortedError."""
    async with ProbeSession(suite, profile, network=network, trace=trace) as probes:
        listed = await (await probes.get_connection()).list_tools()
        tools = [tool for name, tool in listed.tools_by_name.items() if suite.server.is_tool_enabled(name)]
        yield ExperimentSession(probes, suite, tools)


def _refute_if_removed(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult | None:
    name, argument = hypothesis.tool, hypothesis.argument
    if name is None or not session.server.is_tool_enabled(name):
        return None
    if name not in session.tools:
        return refute_hypothesis(f"The server no longer lists {name}.")
    properties = [*get_properties(get_input_schema(session.tools[name])), session.wrappers.get(name)]
    if argument and {argument, argument.partition(".")[0]}.isdisjoint(properties):
        return refute_hypothesis(f"{name} no longer has the argument `{argument}`.")
    return None
