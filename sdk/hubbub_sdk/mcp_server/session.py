"""The state of one `hubbub mcp` process: its fixed target, its runs and its remaining budget."""

import time
from threading import RLock

from hubbub.core.errors import ConflictError, NotFoundError
from hubbub.schemas.findings import FindingDetail, ReplayResult
from hubbub.schemas.runs import RunKind, RunProgress, RunSelection
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET, Budget, Suite
from hubbub_sdk.backends.local import LocalBackend
from hubbub_sdk.backends.local_run import LocalRun
from hubbub_sdk.target import Target

POLL_INTERVAL_SECONDS = 0.1


class AgentSession:
    """Safe to call from several threads.

    The suite is never read again, because an agent could edit the file to change the command, the budget or the
    write guard.
    """

    def __init__(self, target: Target, backend: LocalBackend) -> None:
        self.backend, self._target = backend, target
        self._lock = RLock()
        self._runs: list[LocalRun] = []
        self._is_project_named = not target.needs_server_name
        # An unusable HUBBUB_HOME fails at start-up, and concurrent tools share one database.
        backend.migrate_database()

    def get_suite(self) -> Suite:
        """Without a suite file, the first call connects to the server, whose name becomes the project's."""
        with self._lock:
            if not self._is_project_named:
                from hubbub_sdk.connection_test import run_connection_test

                run_connection_test(self._target)
                self._is_project_named = True
        return self._target.suite

    def get_spending(self) -> tuple[float, int]:
        """Return the US dollars and the tokens that this session's runs have used."""
        progresses = [run.get_progress() for run in self._runs]
        return sum(each.usd for each in progresses), sum(each.tokens for each in progresses)

    def start_run(
        self, kind: RunKind, selection: RunSelection | None = None, *, calls_models: bool = False
    ) -> LocalRun:
        with self._lock:
            suite = self.get_suite()
            if active := self._find_active_progress():
                raise ConflictError(
                    f"run {active.run.number} is in progress; wait for it with get_run, or stop it with cancel_run"
                )
            budget = self._compute_remaining_budget() if calls_models else None
            self._runs.append(self.backend.launch_run(suite, kind, selection=selection, budget=budget))
            return self._runs[-1]

    def find_run(self, number: int | None) -> LocalRun:
        """Return the project's run with `number`, by default its latest."""
        project = self.get_suite().project
        try:
            return self.backend.find_run(f"{project}/{number}" if number else None, project=project)
        except NotFoundError:
            subject = f"run_number {number} not found" if number else "no run exists yet"
            raise NotFoundError(f"{subject}; start_check starts a run and returns its run_number") from None

    def get_finding(self, finding_id: str) -> FindingDetail:
        """A finding of another project is not found."""
        known_ids = {finding.id for finding in self.backend.list_findings(self.get_suite().project)}
        if finding_id not in known_ids:
            raise NotFoundError(f"finding_id {finding_id!r} not found; list_findings returns the valid values")
        return self.backend.get_finding(finding_id)

    def replay_finding(self, finding_id: str) -> ReplayResult:
        with self._lock:
            self.backend.start_worker()
        return self.backend.replay_finding(self.get_finding(finding_id).id, self.get_suite())

    def cancel_active_run(self) -> LocalRun | None:
        """Request a stop of this session's active run, and return it. Runs of other processes are not affected."""
        with self._lock:
            if self._find_active_progress() is None:
                return None
            self._runs[-1].cancel_run()
            return self._runs[-1]

    def close(self) -> None:
        """Cancel the active run, and wait for its cleanup."""
        self.cancel_active_run()
        while self._find_active_progress():
            time.sleep(POLL_INTERVAL_SECONDS)

    def _find_active_progress(self) -> RunProgress | None:
        progress = self._runs[-1].get_progress() if self._runs else None
        return progress if progress and progress.run.status != "finished" else None

    def _compute_remaining_budget(self) -> Budget:
        """The suite's budget limits the sum of all runs."""
        suite = self.get_suite()
        reports = [run.get_report(brief=True) for run in self._runs]
        has_unpriced_model = any(not usage.priced for report in reports for usage in report.summary.usage)
        spent_usd, spent_tokens = self.get_spending()
        token_limit = suite.budget.tokens or (DEFAULT_TOKEN_BUDGET if has_unpriced_model else None)
        has_stopped_at_budget = any(report.run.stop == "budget" for report in reports)
        if has_stopped_at_budget or spent_usd >= suite.budget.usd or (token_limit and spent_tokens >= token_limit):
            raise ConflictError(
                f"this session's budget is exhausted after {spent_usd:.2f} USD and {spent_tokens:,} tokens. "
                "Only the user can renew it, by restarting this server. start_check and replay_finding cost nothing"
            )
        return Budget(usd=suite.budget.usd - spent_usd, tokens=token_limit and token_limit - spent_tokens)
