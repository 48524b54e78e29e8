"""The public names of `hubbub_sdk`."""

from hubbub.core.errors import HubbubError, InvalidInputError, NotFoundError
from hubbub.reports.comparison.service import RunComparison
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.findings import Finding, FindingDetail
from hubbub_sdk.api.assertions import assert_no_findings, assert_passed
from hubbub_sdk.api.functions import PythonHook
from hubbub_sdk.api.queries import (
    Report,
    compare_runs,
    compare_runs_async,
    get_conversation,
    get_conversation_async,
    get_finding,
    get_finding_async,
    get_report,
    get_report_async,
    get_trace,
    get_trace_async,
    render_finding,
    render_finding_async,
)
from hubbub_sdk.api.runs import check_server, check_server_async, run_swarm, run_swarm_async
from hubbub_workers.python_functions import FunctionContext

__all__ = [
    "Conversation",
    "Finding",
    "FindingDetail",
    "FunctionContext",
    "HubbubError",
    "InvalidInputError",
    "NotFoundError",
    "PythonHook",
    "Report",
    "RunComparison",
    "TraceEvent",
    "assert_no_findings",
    "assert_passed",
    "check_server",
    "check_server_async",
    "compare_runs",
    "compare_runs_async",
    "get_conversation",
    "get_conversation_async",
    "get_finding",
    "get_finding_async",
    "get_report",
    "get_report_async",
    "get_trace",
    "get_trace_async",
    "render_finding",
    "render_finding_async",
    "run_swarm",
    "run_swarm_async",
]
