"""The stored input and result of each kind of job. Those of a fix are in `fixes`, and `ReplayResult` in `findings`."""

from typing import Any, Literal

from pydantic import BaseModel, Field, field_serializer

from hubbub import Json
from hubbub.schemas.findings import Finding
from hubbub.schemas.jobs import JobInput, JobKind
from hubbub.schemas.suite.persona import Persona


def _create_aliased_field(key: str, **options: Any) -> Any:
    return Field(validation_alias=key, serialization_alias=key, **options)


class AppRelayJobInput(JobInput):
    job_kind = JobKind.APP_RELAY

    tool: str
    entries: list[Json]
    """The app's bridge messages since its previous request. The last one is the request to answer."""


class AppRelayJobResult(BaseModel):
    response: Json | None = None
    """None if the connection failed or the app could not be loaded."""


class CheckJobInput(JobInput):
    job_kind = JobKind.CHECK

    failed_connection_events: list[Json] | None = _create_aliased_field("failed_look", default=None)
    """The trace of a connection attempt that has already failed. The check reports it and does not connect again."""


class ConcludeJobInput(JobInput):
    job_kind = JobKind.CONCLUDE


class ConnectionTestJobInput(JobInput):
    job_kind = JobKind.CONNECTION_TEST


class TokenPrice(BaseModel):
    """US dollars per token."""

    input: float
    output: float


class ConnectionTestSuccess(BaseModel):
    connected: Literal[True] = True
    transport: str
    protocol: str
    ms: int
    server: Json
    instructions: str | None
    tools: list[Json]
    prices: dict[str, TokenPrice]
    """By model name. The service needs them for cost estimates, and does not import litellm."""


class ConnectionFault(BaseModel):
    cause: str
    detail: str
    stderr: str


class ConnectionTestFailure(BaseModel):
    connected: Literal[False] = False
    fault: ConnectionFault


class DiagnoseChatJobInput(JobInput):
    job_kind = JobKind.DIAGNOSE_CHAT

    chat_id: str
    link_id: str
    may_defer: bool
    """Whether guests could chat when the job was queued, so that more of the budget may become available to it."""


class ManualCallJobInput(JobInput):
    job_kind = JobKind.MANUAL_CALL

    tool: str
    arguments: Json


class NotifyJobInput(JobInput):
    job_kind = JobKind.NOTIFY

    run_id: str
    """The finished run whose failed deliveries are attempted again."""


class PersonasJobInput(JobInput):
    job_kind = JobKind.PERSONAS

    audience: str
    count: int
    save_drafts: bool = _create_aliased_field("keep", default=True)
    """If false, the personas are only returned in the result."""
    extend: bool = False
    """If true, the goals are for the tools and arguments that no conversation has exercised."""


class PersonasJobResult(BaseModel):
    personas: list[Persona]
    unreached: list[str]
    """The tools that no generated goal covers. With `extend`, only those that are among `gaps`."""
    gaps: list[str] = []
    """With `extend`, each `tool` or `tool.argument` that no conversation has exercised."""

    @field_serializer("personas")
    def _omit_persona_defaults(self, personas: list[Persona]) -> list[Json]:
        return [persona.model_dump(mode="json", exclude_defaults=True) for persona in personas]


class ReanalyseJobInput(JobInput):
    job_kind = JobKind.REANALYSE

    run_id: str = _create_aliased_field("run")


class ReanalyseJobResult(BaseModel):
    traces: int
    """The number of traces that were analysed."""


class RecordRatingsJobInput(JobInput):
    job_kind = JobKind.RECORD_RATINGS

    chat_id: str = _create_aliased_field("chat")


class ReplayJobInput(JobInput):
    job_kind = JobKind.REPLAY

    finding: Finding

    @field_serializer("finding")
    def _omit_finding_history(self, finding: Finding) -> Json:
        return finding.model_dump(mode="json", exclude={"history"})


class WarmUpJobInput(JobInput):
    job_kind = JobKind.WARM_UP
