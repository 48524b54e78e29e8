"""The worker thread that executes the runs of this process. It is slow to import, so readers do not import it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hubbub import Json
from hubbub.core.errors import ConflictError, HubbubError
from hubbub.db.database import Database
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.gate.service import store_baseline
from hubbub.runs import service
from hubbub.schemas.suite.suite import Budget
from hubbub_sdk.backends.local_run import LocalRun
from hubbub_workers.python_functions import PythonFunctions
from hubbub_workers.runner.leases import release_owner_leases
from hubbub_workers.runner.orphans import get_lock_path, hold_owner_lock, is_lock_held
from hubbub_workers.runner.thread import RunnerThread

POLL_INTERVAL_SECONDS = 0.1


class EmbeddedWorker:
    """Executes only the runs whose `owner` column equals its `owner`."""

    def __init__(self, database: Database, owner: str, runner: RunnerThread) -> None:
        self._database, self.owner, self._runner = database, owner, runner

    def get_run(self, run_id: str) -> LocalRun:
        """Return a handle whose `get_progress` raises the runner's exception if the runner has failed."""
        return LocalRun(self._database, run_id, self._runner.result)

    def resume_run(self, run_id: str, budget: Budget | None, baseline: Baseline | None = None) -> LocalRun:
        """Take ownership of a run that was stopped, or whose process died."""
        with self._database.open_write_session() as session:
            run = session.get_one(RunRow, run_id, with_for_update={"key_share": True})
            if baseline:
                store_baseline(session, run, baseline)
            if run.status == "finished":
                service.resume_run(session, run, owner=self.owner, budget=budget)
                return self.get_run(run_id)
            if run.owner is None or is_lock_held(session.settings, run.owner):
                raise ConflictError(f"run {run.number} is still in progress")
            release_owner_leases(session, run.owner)
            get_lock_path(session.settings, run.owner).unlink(missing_ok=True)
            run.owner, session.should_wake_workers = self.owner, True
            if budget:
                suite = service.load_suite_snapshot(session, run)
                service.save_suite_snapshot(session, run, suite.model_copy(update={"budget": budget}))
            is_stopping = run.stop is not None
        if not is_stopping:
            return self.get_run(run_id)
        # The process died while the run was stopping. Only a finished run can queue its cancelled work again.
        while self.get_run(run_id).get_progress().run.status != "finished":
            time.sleep(POLL_INTERVAL_SECONDS)
        return self.resume_run(run_id, budget)

    def wait_for_job(self, job: JobRow, on_status: Callable[[str], None] | None = None) -> Json:
        """Return the job's result. `on_status` receives its status text at each poll. Ctrl-C cancels the job."""
        run = self.get_run(job.run_id)
        try:
            while (state := run.get_progress().run).status != "finished":
                if on_status:
                    on_status(state.note or "")
                time.sleep(POLL_INTERVAL_SECONDS)
        except KeyboardInterrupt:
            run.cancel_run()
            raise
        with self._database.open_read_session() as session:
            job = session.get_one(JobRow, job.id)
        if job.result is None:
            raise HubbubError(job.error or f"the {job.kind} job ended without a result")
        return job.result


@contextmanager
def start_embedded_worker(
    database: Database, owner: str, functions: PythonFunctions | None = None
) -> Iterator[EmbeddedWorker]:
    with RunnerThread(database, owner=owner, functions=functions) as runner, hold_owner_lock(database.settings, owner):
        database.wake_workers = runner.wake_up
        yield EmbeddedWorker(database, owner, runner)
