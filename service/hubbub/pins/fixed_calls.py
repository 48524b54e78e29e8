"""Builds regression checks for a finding: fixed calls that fail while the fault exists and pass once it is fixed."""

from hubbub import Json
from hubbub.core.errors import ConflictError
from hubbub.schemas import finding_kinds
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.suite.checks import FixedCall, ResultExpectation, ResultMatch

_ALWAYS_CHECKED_KINDS = {
    *finding_kinds.DISCOVERY_KINDS,
    *finding_kinds.APP_KINDS,
    *finding_kinds.NOTE_KINDS,
    "start-failed",
    "concurrency-failure",
    "annotation-mismatch",
}


def build_fixed_calls(finding: Finding, cited_call: ToolCallEvent | None, identity: str | None) -> list[FixedCall]:
    """Return the fixed calls for `finding`. `cited_call` is the call in its evidence, or None if that was deleted.

    `identity` applies to each call that names none.
    """
    if finding.kind == "check-failed":
        raise ConflictError("this finding comes from a fixed call, so the suite has its check already")
    steps = [
        {"tool": step["tool"], "arguments": step["arguments"] or {}, "identity": step.get("identity") or identity}
        for step in finding.replay
    ]
    if finding.hypotheses:
        command = "every check" if finding.in_check else f"`hubbub replay {finding.id}`"
        raise ConflictError(f"an experiment found this finding, and {command} runs that experiment again")
    if steps and (expect := _derive_expectation(finding.kind, cited_call)):
        return [FixedCall(**steps[-1], expect=expect)]
    if steps and finding.severity == "error" and finding.kind not in _ALWAYS_CHECKED_KINDS:
        # A fixed server may return a result or an error. The check's detectors find the fault in either.
        return [FixedCall(**step, expect="any") for step in steps]
    suffix = ", and every check looks for it anyway" if finding.in_check else ""
    raise ConflictError(f"no fixed call can tell whether this {finding.kind} finding is gone{suffix}")


def build_quote_calls(steps: list[Json], identity: str | None) -> list[FixedCall]:
    """Return a fixed call for each of `steps` whose result had text that a corrected server would not return."""
    return [
        FixedCall(
            tool=step["tool"],
            arguments=step["arguments"] or {},
            identity=identity,
            expect=ResultMatch(never_returns=[step["never_returns"]]),
        )
        for step in steps
        if "never_returns" in step
    ]


def _derive_expectation(kind: str, call: ToolCallEvent | None) -> ResultExpectation | None:
    if kind in ("error-as-success", "invalid-input-accepted"):
        return "error"
    if kind == "valid-input-rejected":
        return "ok"
    if call is None or call.status == "fault":
        return None
    is_error = call.status != "ok"
    if kind == "slow-tool":
        return ResultMatch(error=is_error, max_ms=call.ms // 2)
    if kind == "result-too-large":
        return ResultMatch(error=is_error, max_bytes=call.size // 2)
    return None
