"""The backend that calls the API of a Hubbub service."""

import logging
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from urllib.parse import quote

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.identifiers import generate_id
from hubbub.projects.server_validation import DECLARE_SERVER_HINT
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.report import Report
from hubbub.reports.traces.records import TraceRecord
from hubbub.runs.cost_estimate import RunEstimate
from hubbub.runs.traces import parse_events
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.findings import Finding, FindingDetail
from hubbub.schemas.fixes import Fix, FixCreate
from hubbub.schemas.job_payloads import CheckJobInput
from hubbub.schemas.pins import Pin, PinCreate, StoredPin
from hubbub.schemas.runs import RunKind, RunProgress, RunSelection
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import EventSelection
from hubbub_sdk.backends.base import ReplyCacheFile, require_same_project, split_reference
from hubbub_sdk.backends.service_client import ServiceClient

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.25


class RemoteRun:
    """Implements `RunHandle`. `run` is the run's ID or number."""

    def __init__(self, client: ServiceClient, project: str, run: str) -> None:
        self._client, self._next_poll_at = client, 0.0
        self._path, self._fix_path = _build_path(project, "runs", run), _build_path(project, "fixes", run)

    def get_progress(self) -> RunProgress:
        time.sleep(max(0, self._next_poll_at - time.monotonic()))
        self._next_poll_at = time.monotonic() + POLL_INTERVAL_SECONDS
        return RunProgress.model_validate_json(self._fetch_resource("progress"))

    def get_findings(self) -> list[Finding]:
        return self.get_report(brief=True).findings

    def cancel_run(self) -> None:
        self._client.send_request("POST", f"{self._path}/cancel")

    def get_report(self, *, brief: bool) -> Report:
        return Report.model_validate_json(self._fetch_resource("report", brief=brief))

    def render_html(self) -> str:
        return self._fetch_resource("report.html").decode()

    def export_reply_cache(self) -> bytes:
        return self._fetch_resource("reply-cache")

    def iter_trace_records(self) -> Iterator[TraceRecord]:
        return map(TraceRecord.model_validate_json, self._client.stream_lines(f"{self._path}/traces"))

    def get_fix(self) -> Fix:
        return Fix.model_validate_json(self._client.send_request("GET", self._fix_path).content)

    def _fetch_resource(self, name: str, **query: bool) -> bytes:
        return self._client.send_request("GET", f"{self._path}/{name}", params=query).content


class RemoteBackend:
    """Implements `Backend`. The URL and the token are validated on first use."""

    def __init__(self, url: str) -> None:
        self._url, self._exit_stack = url, ExitStack()

    @cached_property
    def _client(self) -> ServiceClient:
        return self._exit_stack.enter_context(closing(ServiceClient(self._url)))

    def close(self) -> None:
        self._exit_stack.close()

    def launch_run(
        self,
        suite: Suite,
        kind: RunKind,
        *,
        check_input: CheckJobInput | None = None,
        selection: RunSelection | None = None,
        baseline: Baseline | None = None,
        incremental: str | ReplyCacheFile | None = None,
    ) -> RemoteRun:
        body = {"kind": kind, **_build_run_body(suite, selection)}
        if isinstance(incremental, ReplyCacheFile):
            body["reply_cache"] = b64encode(incremental.data).decode()
        elif incremental:
            body["incremental"] = incremental
        if baseline:
            body["baseline"] = baseline.model_dump(mode="json")
        self._ensure_project(suite.project)
        run = self._create_resource(_build_path(suite.project, "runs"), body)
        log.info("Run %s is at %s/p/%s/runs/%s", run["number"], self._client.url, suite.project, run["number"])
        return RemoteRun(self._client, suite.project, run["id"])

    def estimate_run(self, suite: Suite, selection: RunSelection | None = None) -> RunEstimate:
        body = _build_run_body(suite, selection)
        self._ensure_project(suite.project)
        response = self._client.send_request("POST", _build_path(suite.project, "runs", "estimate"), json=body)
        return RunEstimate.model_validate_json(response.content)

    def find_run(self, reference: str | None = None, *, project: str | None = None) -> RemoteRun:
        reference_project, run = split_reference(reference or "")
        project = reference_project or project
        if not (project and run.isalnum()):
            raise InvalidInputError(f"with --service, name the run as PROJECT/{run if run.isalnum() else 'NUMBER'}")
        return RemoteRun(self._client, project, run)

    def get_finding(self, finding_id: str, *, project: str | None = None) -> FindingDetail:
        path = _build_path(_require_project(project, finding_id), "findings", finding_id)
        return FindingDetail.model_validate_json(self._client.send_request("GET", path).content)

    def get_conversation(self, conversation_id: str, *, project: str | None = None) -> Conversation:
        path = _build_path(_require_project(project, conversation_id), "conversations", conversation_id)
        return Conversation.model_validate_json(self._client.send_request("GET", path).content)

    def get_trace(
        self, conversation_id: str, selection: EventSelection | None = None, *, project: str | None = None
    ) -> list[TraceEvent]:
        path = _build_path(_require_project(project, conversation_id), "conversations", conversation_id, "trace")
        query = selection and {"seq": [*selection.seqs], "type": [*selection.types], "tool": [*selection.tools]}
        return parse_events(self._client.send_request("GET", path, params=query).json())

    def start_fix_trial(self, finding_id: str, request: FixCreate, *, project: str | None = None) -> RemoteRun:
        project = _require_project(project or (request.suite.project if request.suite else None), finding_id)
        body = request.model_dump(mode="json", exclude={"suite"})
        if request.suite:
            require_same_project(project, request.suite)
            body["suite"] = _serialize_suite(request.suite)
        run_id = self._create_resource(_build_path(project, "findings", finding_id, "fixes"), body)["id"]
        log.info("The trial is at %s/p/%s/fixes/%s", self._client.url, project, run_id)
        return RemoteRun(self._client, project, run_id)

    def list_pins(self, project: str) -> list[StoredPin]:
        pins: list[StoredPin] = []
        parameters: Json = {}
        while True:
            page = self._client.send_request("GET", _build_path(project, "pins"), params=parameters).json()
            pins += map(StoredPin.model_validate, page["items"])
            if not page["next"]:
                return pins
            parameters = {"cursor": page["next"]}

    def remove_pin(self, project: str, key: str) -> None:
        self._client.send_request("DELETE", _build_path(project, "pins", key))

    def create_pin(self, request: PinCreate, *, save: bool, project: str | None = None) -> tuple[str, Pin]:
        project = _require_project(project, request.source)
        path = _build_path(project, "pins") if save else _build_path(project, "pins", "draft")
        response = self._client.send_request("POST", path, json=request.model_dump(mode="json"))
        return project, Pin.model_validate_json(response.content)

    def _ensure_project(self, project: str) -> None:
        if self._client.send_request("GET", _build_path(project), allowed_statuses=[404]).is_success:
            return
        response = self._client.send_request("POST", "/projects", json={"slug": project}, allowed_statuses=[403, 409])
        if response.status_code == 403:
            raise InvalidInputError(
                f"you are not a member of a project {project} on this service, and only an admin can create one"
            )

    def _create_resource(self, path: str, body: Json) -> Json:
        """POST `body` with an idempotency key, so that a retry creates no duplicate."""
        headers = {"idempotency-key": generate_id()}
        resource: Json = self._client.send_request("POST", path, json=body, headers=headers).json()
        return resource


def _build_path(project: str, *segments: str) -> str:
    return "/projects/" + "/".join(quote(segment, safe="") for segment in (project, *segments))


def _require_project(project: str | None, identifier: str) -> str:
    if not project:
        raise InvalidInputError(f"with --service and no suite file, include the project: PROJECT/{identifier}")
    return project


def _build_run_body(suite: Suite, selection: RunSelection | None) -> Json:
    return {"suite": _serialize_suite(suite), "selection": selection.model_dump() if selection else None}


def _serialize_suite(suite: Suite) -> Json:
    if suite.server.command or suite.server.start:
        raise InvalidInputError(f"this server is a command, and {DECLARE_SERVER_HINT}")
    if other := next((other for other in suite.other_servers if other.command or other.start), None):
        raise InvalidInputError(f"the other server {other.name} is a command, and {DECLARE_SERVER_HINT}")
    # A server with a URL does not use these fields, and the service rejects them.
    excluded: Json = {}
    if suite.server.url:
        excluded = {"server": {"env", "cwd"}, "personas": {"__all__": {"env"}}, "identities": {"__all__": {"env"}}}
    excluded["other_servers"] = {"__all__": {"env", "cwd"}}
    return suite.model_dump(mode="json", exclude_defaults=True, exclude=excluded)
