"""The operations that the local and remote backends have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.job_payloads import CheckJobInput
from hubbub.schemas.trace import EventSelection
from hubbub_sdk.references import MIN_ID_PREFIX_CHARS

if TYPE_CHECKING:
    from hubbub.reports.gate.baseline import Baseline
    from hubbub.reports.report import Report
    from hubbub.reports.traces.records import TraceRecord
    from hubbub.runs.cost_estimate import RunEstimate
    from hubbub.schemas.conversations import Conversation
    from hubbub.schemas.events import TraceEvent
    from hubbub.schemas.findings import Finding, FindingDetail
    from hubbub.schemas.fixes import Fix, FixCreate
    from hubbub.schemas.pins import Pin, PinCreate, StoredPin
    from hubbub.schemas.runs import RunKind, RunProgress, RunSelection
    from hubbub.schemas.suite.suite import Suite


class ReplyCacheFile(NamedTuple):
    name: str
    data: bytes


class RunHandle(Protocol):
    """A run, finished or not. Each method reads or changes its current state."""

    def get_progress(self) -> RunProgress: ...

    def get_findings(self) -> list[Finding]: ...

    def cancel_run(self) -> None:
        """Request a stop, without waiting for the run to finish."""

    def get_report(self, *, brief: bool) -> Report:
        """Return the report. `brief` omits the lists of conversations and prompts."""

    def render_html(self) -> str: ...

    def export_reply_cache(self) -> bytes: ...

    def iter_trace_records(self) -> Iterator[TraceRecord]:
        """Yield each ended conversation with its events, in plan order."""

    def get_fix(self) -> Fix:
        """Return the result of a run that `Backend.start_fix_trial` started."""


class Backend(Protocol):
    """Starts runs and reads their results.

    `project` is a project's slug. A service requires it, with complete IDs. The local backend looks an ID up in all
    projects, and also accepts an ID prefix.
    """

    def launch_run(
        self,
        suite: Suite,
        kind: RunKind,
        *,
        check_input: CheckJobInput | None = None,
        selection: RunSelection | None = None,
        baseline: Baseline | None = None,
        incremental: str | ReplyCacheFile | None = None,
    ) -> RunHandle:
        """Create or update the suite's project, and start a run without waiting for it.

        `check_input` is that of a `ConnectionTestResult`. A service ignores it, since it connects from another host.
        `incremental` has the model replies to reuse: a file, or the id or number of a run of the project, or `latest`.
        """

    def estimate_run(self, suite: Suite, selection: RunSelection | None = None) -> RunEstimate:
        """Return the plan and the estimated cost of a run, without starting it."""

    def find_run(self, reference: str | None = None, *, project: str | None = None) -> RunHandle:
        """Return the run that `reference` names: PROJECT/NUMBER, a number in `project`, or an ID."""

    def get_finding(self, finding_id: str, *, project: str | None = None) -> FindingDetail: ...

    def get_conversation(self, conversation_id: str, *, project: str | None = None) -> Conversation: ...

    def get_trace(
        self, conversation_id: str, selection: EventSelection | None = None, *, project: str | None = None
    ) -> list[TraceEvent]:
        """Return the events of the conversation's last attempt, or only those in `selection`."""

    def start_fix_trial(self, finding_id: str, request: FixCreate, *, project: str | None = None) -> RunHandle:
        """Start a run that proposes new tool descriptions for the finding and measures them."""

    def list_pins(self, project: str) -> list[StoredPin]: ...

    def remove_pin(self, project: str, key: str) -> None: ...

    def create_pin(self, request: PinCreate, *, save: bool, project: str | None = None) -> tuple[str, Pin]:
        """Convert a finding or a conversation to a check, and return its project's slug and the check.

        With `save`, the check is added to the stored project, and only the entries that are new are returned.
        """


def split_reference(reference: str) -> tuple[str | None, str]:
    """Split `PROJECT/ID` or `ID` into the project's slug, if any, and the ID."""
    project, _, identifier = reference.rpartition("/")
    return project or None, identifier


def is_file_reference(reference: str) -> bool:
    """Whether `reference`, which names a file or a run, names a file. A run number takes precedence over a file."""
    _, run_reference = split_reference(reference)
    is_number = run_reference.isdecimal() and len(run_reference) < MIN_ID_PREFIX_CHARS
    return not (run_reference.isascii() and run_reference.isalnum()) or (Path(reference).is_file() and not is_number)


def require_same_project(finding_project: str, suite: Suite) -> None:
    if suite.project != finding_project:
        raise InvalidInputError(
            f"the finding is in the project {finding_project}, and the suite is for {suite.project}"
        )
