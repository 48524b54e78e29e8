"""The evidence for a profile's values."""

from dataclasses import dataclass
from typing import Any, Literal

from hubbub.schemas.detections import Severity

EvidenceGrade = Literal[
    "measured",
    "source",
    "docs",
    "docs-copy",
    "probe",
    "reports",
    "report",
    "inferred",
    "unverified",
    "custom",
    "spec",
    "unknown",
]

GRADE_DESCRIPTIONS: dict[EvidenceGrade, str] = {
    "measured": "a run of the client itself",
    "source": "the client's source code",
    "docs": "its vendor's documentation",
    "docs-copy": "a third party's copy of its vendor's documentation",
    "probe": "a third party's probe or notes",
    "reports": "several users' reports",
    "report": "one user's report",
    "inferred": "an inference, which is not emulated",
    "unverified": "a claim that is disputed or unchecked, which is not emulated",
    "custom": "the suite's own profile",
    "spec": "the protocol",
    "unknown": "no evidence: the value of `spec` is used",
}
UNEMULATED_GRADES = ("inferred", "unverified")


@dataclass(frozen=True)
class ClientFact:
    value: Any
    """The value in the profile's file, whether or not it is emulated."""
    grade: EvidenceGrade
    source: str = ""
    date: str = ""
    note: str = ""
    version: str = ""
    """The client's version, for a fact of grade `measured`."""


def get_max_severity(grade: str | None) -> Severity:
    """Returns the highest severity allowed for a finding that is based on a fact of `grade`."""
    if grade in UNEMULATED_GRADES or grade == "unknown":
        return "note"
    return "warning" if grade == "report" else "error"
