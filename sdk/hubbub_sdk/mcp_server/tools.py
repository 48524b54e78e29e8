"""The tools. None takes a command, a path, a URL, a model, a budget or a permission."""

import time
from contextlib import suppress
from typing import Annotated, Literal

import anyio.from_thread
from pydantic import Field

from hubbub.core.errors import HubbubError, NotFoundError
from hubbub.core.text import format_excerpt
from hubbub.findings.markdown import render_finding_markdown
from hubbub.runs.plan import list_goal_columns
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub.schemas.suite.isolation import can_conversations_write
from hubbub.suite_files.masking import mask_suite
from hubbub_sdk.mcp_server import results
from hubbub_sdk.mcp_server.results import MAX_LISTED_ITEMS, MAX_TEXT_CHARS
from hubbub_sdk.mcp_server.session import POLL_INTERVAL_SECONDS, AgentSession

MAX_WAIT_SECONDS = 45
"""Below the request timeout of 60 s that several clients have."""

FindingId = Annotated[str, Field(min_length=1, max_length=64, description="A finding_id from list_findings.")]


class AgentTools:
    """Each public method is a tool, and its docstring is the tool's description."""

    def __init__(self, session: AgentSession) -> None:
        self._session = session

    def get_setup(self) -> results.Setup:
        """Get the project under test: its clients, its first 20 goals, its write permissions and its budget."""
        suite = mask_suite(self._session.get_suite())
        goals = [columns["goal"] for columns in list_goal_columns(suite)]
        spent_usd, spent_tokens = self._session.get_spending()
        return results.Setup(
            project=suite.project,
            clients=suite.clients,
            goal_count=len(goals),
            untrusted_goals=[format_excerpt(goal, 120) for goal in goals[:20]],
            users_may_write=can_conversations_write(suite),
            probes_may_write=suite.server.probe_writes != "deny",
            budget_usd=suite.budget.usd,
            spent_usd=spent_usd,
            spent_tokens=spent_tokens,
        )

    def start_check(self) -> results.RunResult:
        """Start a check that connects to the tested server, lints its tools and probes them. It calls no model and
        costs nothing. Then call get_run for the verdict."""
        return results.summarize_progress(self._session.start_run(RunKind.CHECK).get_progress())

    def start_swarm(
        self,
        goal: Annotated[
            str, Field(max_length=1000, description="Run only the goals from get_setup that contain this text.")
        ] = "",
    ) -> results.RunResult:
        """Start simulated users on the suite's goals. This calls models and spends the session's budget, so fix
        what start_check reports first. Then call get_run for the verdict."""
        selection = RunSelection(goal=[goal]) if goal.strip() else None
        run = self._session.start_run(RunKind.RUN, selection, calls_models=True)
        return results.summarize_progress(run.get_progress())

    def confirm_fix(self, finding_id: FindingId) -> results.RunResult:
        """Start the smallest run that can mark one finding as resolved, after you have edited the server. It spends
        budget only if the finding needs conversations. Then call get_run, and read its confirmation."""
        finding = self._session.get_finding(finding_id)
        run = self._session.start_run(
            RunKind.RUN, RunSelection(finding=finding.id), calls_models=finding.remaining_conversations > 0
        )
        return results.summarize_progress(run.get_progress())

    def get_run(
        self,
        run_number: Annotated[
            int, Field(ge=0, le=99_999, description="The number of the run. 0 selects the latest run.")
        ] = 0,
        wait_seconds: Annotated[
            int, Field(ge=0, le=MAX_WAIT_SECONDS, description="How long to wait for a run that is in progress.")
        ] = 30,
    ) -> results.RunResult:
        """Wait for a run, and get its verdict and top findings. If its status is still running, call this again."""
        run, deadline = self._session.find_run(run_number), time.monotonic() + wait_seconds
        while (state := run.get_progress().run).status != "finished" and time.monotonic() < deadline:
            anyio.from_thread.check_cancelled()
            time.sleep(POLL_INTERVAL_SECONDS)
        result = results.summarize_run(run)
        if result.status == "finished" and state.selection and state.selection.finding:
            with suppress(NotFoundError):
                finding = self._session.get_finding(state.selection.finding)
                result.confirmation = f"Finding {finding.id} {finding.resolution_status}."
        return result

    def cancel_run(self) -> str:
        """Stop the run that this session has in progress. Its finished conversations are kept."""
        run = self._session.cancel_active_run()
        return f"Run {run.get_progress().run.number} is stopping." if run else "This session has no active run."

    def list_findings(
        self,
        state: Annotated[Literal["open", "resolved", "dismissed"], Field(description="Which to list.")] = "open",
        offset: Annotated[int, Field(ge=0, le=1_000_000, description="The previous page's next_offset.")] = 0,
    ) -> results.FindingPage:
        """List the project's findings from all of its runs, most important first, 10 on each page."""
        findings = self._session.backend.list_findings(self._session.get_suite().project, state)
        end = offset + MAX_LISTED_ITEMS
        return results.FindingPage(
            findings=list(map(results.summarize_finding, findings[offset:end])),
            total_count=len(findings),
            next_offset=end if end < len(findings) else None,
        )

    def get_finding(self, finding_id: FindingId) -> str:
        """Get one finding as Markdown: its cause, the calls and results that show it, and the suggested edit."""
        return render_finding_markdown(
            self._session.get_finding(finding_id),
            self._session.backend.get_trace,
            verification="Restart the server if it has a URL. Then call replay_finding for a quick test, and "
            "confirm_fix to mark the finding as resolved.",
        )

    def replay_finding(self, finding_id: FindingId) -> results.ReplayOutcome:
        """Repeat a finding's calls on a new connection, without a model. The result is gone, present or unknown.
        The finding's state does not change."""
        finding = self._session.get_finding(finding_id)
        try:
            replay = self._session.replay_finding(finding.id)
        except HubbubError as error:  # Its message may quote the output of the server or of a hook.
            return results.ReplayOutcome(result="unknown", untrusted_reason=format_excerpt(str(error), MAX_TEXT_CHARS))
        return results.ReplayOutcome(result=replay.result, untrusted_reason=format_excerpt(replay.reason, 1000))
