"""Job kinds and the API's job model."""

from datetime import datetime
from enum import StrEnum
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from hubbub import Json

WorkStatus = Literal["queued", "running", "ended"]


class JobKind(StrEnum):
    """The values are stored in `jobs.kind` and returned by the API."""

    APP_RELAY = "relay"
    CHECK = "check"
    CONCLUDE = "conclude"
    CONNECTION_TEST = "look"
    DIAGNOSE_CHAT = "diagnose-chat"
    FIX = "fix"
    MANUAL_CALL = "call"
    NOTIFY = "notify"
    PERSONAS = "personas"
    REANALYSE = "analyse"
    RECORD_RATINGS = "amend"
    REPLAY = "replay"
    WARM_UP = "warm"


class JobInput(BaseModel):
    """The base class of the models that are stored in `jobs.input`. An alias gives the stored key of a field."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    job_kind: ClassVar[JobKind]


class Job(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    run_id: str = Field(description="The run that owns the job's traces and budget. Cancelling it cancels the job.")
    kind: str
    status: WorkStatus
    result: Json | None
    error: str | None = Field(description="Why it ended without a result.")
    created: datetime
    finished: datetime | None
