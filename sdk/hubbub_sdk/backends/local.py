"""The backend that opens the database directly, and executes its own runs on a thread.

Each operation imports the modules that only it needs, which keeps the start-up of the other commands short.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import select

from hubbub.core.errors import ConflictError
from hubbub.core.identifiers import generate_id
from hubbub.core.settings import Settings
from hubbub.db.database import Database
from hubbub.db.migrations import open_database
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings import service as finding_service
from hubbub.projects.service import save_suite
from hubbub.runs import service as run_service
from hubbub.runs.traces import load_events
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.findings import Finding, FindingDetail, ReplayResult
from hubbub.schemas.job_payloads import CheckJobInput, PersonasJobInput, PersonasJobResult, ReanalyseJobInput
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.suite import Budget, Suite
from hubbub.schemas.trace import EventSelection
from hubbub_sdk import references
from hubbub_sdk.backends.base import ReplyCacheFile, require_same_project
from hubbub_sdk.backends.local_run import LocalRun

if TYPE_CHECKING:
    from hubbub.reports.gate.baseline import Baseline
    from hubbub.runs.cost_estimate import RunEstimate
    from hubbub.schemas.fixes import FixCreate
    from hubbub.schemas.pins import Pin, PinCreate, StoredPin
    from hubbub_sdk.backends.embedded_worker import EmbeddedWorker
    from hubbub_workers.python_functions import PythonFunctions


@dataclass(frozen=True)
class GeneratedPersonas:
    personas: list[Persona]
    uncovered_tools: list[str]
    """The tools that no generated goal uses."""
    gaps: list[str]
    """With `extend`, each `tool` or `tool.argument` that no past conversation exercised."""


class LocalBackend:
    """Implements `Backend`, and the operations that need direct access to the database.

    The database is opened on first use, and the worker is started by the first operation that queues work.
    """

    def __init__(
        self, exit_stack: ExitStack, database: Database | None = None, functions: PythonFunctions | None = None
    ) -> None:
        self._exit_stack, self._given_database, self._functions = exit_stack, database, functions
        self.owner = generate_id()

    @cached_property
    def database(self) -> Database:
        if self._given_database:
            return self._given_database
        database = open_database(Settings())
        self._exit_stack.callback(database.engine.dispose)
        return database

    @cached_property
    def _worker(self) -> EmbeddedWorker:
        """Access it before queuing work: a run whose owner holds no lock is treated as orphaned."""
        from hubbub_sdk.backends.embedded_worker import start_embedded_worker

        return self._exit_stack.enter_context(start_embedded_worker(self.database, self.owner, self._functions))

    def start_worker(self) -> EmbeddedWorker:
        """Start the worker, unless it is running. Callers on several threads must serialize the first call."""
        return self._worker

    def launch_run(
        self,
        suite: Suite,
        kind: RunKind,
        *,
        check_input: CheckJobInput | None = None,
        selection: RunSelection | None = None,
        baseline: Baseline | None = None,
        incremental: str | ReplyCacheFile | None = None,
        budget: Budget | None = None,
    ) -> LocalRun:
        """`budget` replaces the suite's for this run, and is not stored in the project."""
        from hubbub.planning.selection import plan_run
        from hubbub.projects.syncing import sync_suite
        from hubbub.reports.gate.service import store_baseline
        from hubbub.runs.incremental import set_reuse_source
        from hubbub.runs.reply_cache import parse_reply_cache
        from hubbub_workers.native_pool import NativeClientPool

        worker = self._worker
        NativeClientPool(self.database.settings, is_service=False).validate_suite(suite, kind)
        source = (
            parse_reply_cache(incremental.data, suite.project, incremental.name)
            if isinstance(incremental, ReplyCacheFile)
            else incremental
        )
        with self.database.open_write_session() as session:
            project = sync_suite(session, suite, trusted=True)
            plan = plan_run(
                session, project, suite, kind, references.resolve_selection(session, suite.project, selection)
            )
            if budget:
                plan = replace(plan, suite=plan.suite.model_copy(update={"budget": budget}))
            run = run_service.launch_plan(session, project, plan, owner=worker.owner, check_input=check_input)
            run.trusted = True
            if source:
                set_reuse_source(session, run, source)
            if baseline:
                store_baseline(session, run, baseline)
        return worker.get_run(run.id)

    def estimate_run(self, suite: Suite, selection: RunSelection | None = None) -> RunEstimate:
        from hubbub.planning.selection import plan_run
        from hubbub.runs.cost_estimate import estimate_plan_cost
        from hubbub_workers.jobs.connection_test import get_token_prices

        prices = get_token_prices(suite)
        with self.database.open_read_session() as session:
            project = session.scalar(select(ProjectRow).where(ProjectRow.slug == suite.project))
            selection = references.resolve_selection(session, suite.project, selection)
            plan = plan_run(session, project, suite, RunKind.RUN, selection)
            return estimate_plan_cost(session, project.id if project else "", plan, prices)

    def find_run(
        self, reference: str | None = None, *, project: str | None = None, kind: RunKind | None = None
    ) -> LocalRun:
        """See `references.find_run`. With no `reference`, return the latest run."""
        with self.database.open_read_session() as session:
            return LocalRun(self.database, references.find_run(session, reference, project=project, kind=kind).id)

    def resume_run(self, run_id: str, budget: Budget | None, baseline: Baseline | None = None) -> LocalRun:
        """Continue a stopped or orphaned run. `budget`, if given, replaces the run's budget."""
        return self._worker.resume_run(run_id, budget, baseline)

    def reanalyse_run(self, reference: str | None = None) -> LocalRun:
        """Run the detectors again on the stored traces of a finished run, and wait for them."""
        from hubbub.runs.jobs import start_job

        worker = self._worker
        with self.database.open_write_session() as session:
            run = references.find_run(session, reference)
            if run.status != "finished" or run.kind not in RunKind.BATCH_KINDS:
                raise ConflictError(f"{reference or run.number} is not a finished run")
            project, suite = session.get_one(ProjectRow, run.project_id), run_service.load_suite_snapshot(session, run)
            job = start_job(session, project, suite, ReanalyseJobInput(run_id=run.id), owner=worker.owner)
        worker.wait_for_job(job)
        return LocalRun(self.database, run.id)

    def get_conversation(self, conversation_id: str, *, project: str | None = None) -> Conversation:
        with self.database.open_read_session() as session:
            return Conversation.model_validate(references.find_conversation(session, conversation_id))

    def get_trace(
        self, conversation_id: str, selection: EventSelection | None = None, *, project: str | None = None
    ) -> list[TraceEvent]:
        with self.database.open_read_session() as session:
            return load_events(session, references.find_conversation(session, conversation_id), selection)

    def get_finding(self, finding_id: str, *, project: str | None = None) -> FindingDetail:
        with self.database.open_read_session() as session:
            return finding_service.get_finding(session, *references.find_finding(session, finding_id))

    def list_findings(self, project: str, state: finding_service.FindingStateFilter | None = None) -> list[Finding]:
        """Return the project's ranked findings. The list is empty if the project has not been stored."""
        with self.database.open_read_session() as session:
            project_row = session.scalar(select(ProjectRow).where(ProjectRow.slug == project))
            return finding_service.list_project_findings(session, project_row, state=state) if project_row else []

    def dismiss_finding(self, finding_id: str, reason: str) -> FindingDetail:
        with self.database.open_write_session() as session:
            return finding_service.dismiss_finding(session, *references.find_finding(session, finding_id), reason)

    def restore_finding(self, finding_id: str) -> FindingDetail:
        """Remove the finding's stored dismissal. A dismissal in the suite remains in effect."""
        with self.database.open_write_session() as session:
            return finding_service.restore_finding(session, *references.find_finding(session, finding_id))

    def replay_finding(self, finding_id: str, suite: Suite | None = None) -> ReplayResult:
        """Repeat the finding's calls against the server of `suite`, by default that of the stored project."""
        from hubbub.findings.replays import start_replay

        worker = self._worker
        with self.database.open_write_session() as session:
            job = start_replay(session, *references.find_finding(session, finding_id), suite, owner=worker.owner)
            if suite:
                session.get_one(RunRow, job.run_id).trusted = True
        return ReplayResult.model_validate(worker.wait_for_job(job))

    def start_fix_trial(self, finding_id: str, request: FixCreate, *, project: str | None = None) -> LocalRun:
        from hubbub.fixes.trials import start_trial
        from hubbub.projects.syncing import sync_suite
        from hubbub.runs.launch import load_runnable_suite

        worker = self._worker
        with self.database.open_write_session() as session:
            project_row, finding_id = references.find_finding(session, finding_id)
            if request.suite:
                require_same_project(project_row.slug, request.suite)
                sync_suite(session, request.suite, trusted=True)
            suite = request.suite or load_runnable_suite(session, project_row)
            run = start_trial(session, project_row, finding_id, suite, request, owner=worker.owner)
            run.trusted = request.suite is not None or project_row.trusted
        return worker.get_run(run.id)

    def list_pins(self, project: str) -> list[StoredPin]:
        from hubbub.pins.stored import list_pins
        from hubbub.projects.service import get_project

        with self.database.open_read_session() as session:
            return list_pins(session, get_project(session, project))

    def remove_pin(self, project: str, key: str) -> None:
        from hubbub.pins.stored import remove_pin
        from hubbub.projects.service import get_project

        with self.database.open_write_session() as session:
            remove_pin(session, get_project(session, project), key)

    def create_pin(self, request: PinCreate, *, save: bool, project: str | None = None) -> tuple[str, Pin]:
        from hubbub.pins.service import draft_pin, save_pin

        with self.database.open_write_session() as session:
            project_row, source_id = references.find_finding_or_conversation(session, request.source)
            pin = draft_pin(session, project_row, request.model_copy(update={"source": source_id}))
            return project_row.slug, save_pin(session, project_row, pin) if save else pin

    def generate_personas(
        self,
        suite: Suite,
        *,
        audience: str,
        count: int,
        extend: bool = False,
        on_status: Callable[[str], None] | None = None,
    ) -> GeneratedPersonas:
        """Generate `count` personas with the suite's model, without adding them to the stored project."""
        from hubbub.projects.syncing import sync_suite
        from hubbub.runs.jobs import start_job

        worker, job_input = (
            self._worker,
            PersonasJobInput(audience=audience, count=count, extend=extend, save_drafts=False),
        )
        with self.database.open_write_session() as session:
            project = sync_suite(session, suite, trusted=True)
            job = start_job(session, project, suite, job_input, owner=worker.owner)
            session.get_one(RunRow, job.run_id).trusted = True
        result = PersonasJobResult.model_validate(worker.wait_for_job(job, on_status))
        return GeneratedPersonas(result.personas, result.unreached, result.gaps)

    def migrate_database(self) -> str:
        """Apply pending migrations, as opening the database always does. Return its URL without the password."""
        return self.database.display_url

    def create_first_project(self, suite: Suite) -> bool:
        """Store `suite` as an untrusted project if the database has no project. Return whether it was stored."""
        with self.database.open_write_session() as session:
            if session.scalar(select(ProjectRow.id).limit(1)):
                return False
            save_suite(session, suite, trusted=False)
        return True


@contextmanager
def open_local_backend(
    database: Database | None = None, *, functions: PythonFunctions | None = None
) -> Iterator[LocalBackend]:
    """Open `database`, by default that of the settings. Leaving the block stops the worker, even during a run."""
    with ExitStack() as exit_stack:
        yield LocalBackend(exit_stack, database, functions)
