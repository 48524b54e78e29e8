"""The metadata that identifies a check's calls in a trace."""

from enum import StrEnum
from typing import TypedDict

SCRATCH_PREFIX = "hubbub-scratch-"
"""Starts the name of each directory and file that the check creates for write probes."""


class ProbeCase(StrEnum):
    """What a probe tests. The values are stored in traces and reports, so none may be changed or removed."""

    # Arguments that the input schema allows.
    BASELINE = "plain"
    """Only the required arguments."""
    SEED = "seed"
    """Arguments that worked in an earlier call, or that a model drafted."""
    OPTIONAL = "optional"
    ALL_OPTIONAL = "full"
    DEFAULT = "default"
    """An optional argument with its declared default."""
    OMITTED = "omitted"
    ENUM = "enum"
    BOUND = "bound"
    """A number at its `minimum` or `maximum`."""
    NULL = "null"
    NON_ASCII_TEXT = "accents"
    """Non-ASCII characters in a free-text argument."""
    ASCII_CONTROL = "ascii"
    """The control for `NON_ASCII_TEXT`: ASCII text that no earlier call has used."""
    NON_ASCII_VALUE = "strange"
    """Non-ASCII characters in any other argument."""

    # Arguments with one mistake.
    UNKNOWN_ID = "unknown"
    MISSING = "missing"
    WRONG_TYPE = "wrong-type"
    OUTSIDE_ENUM = "outside-enum"
    BLANK = "blank"
    OUT_OF_RANGE = "out-of-range"
    EXTRA = "extra"
    """An argument that the schema does not declare."""

    # Repeats of a call that succeeded.
    MONITOR_READ = "witness"
    """A read that is repeated before and after other calls, to detect their side effects."""
    STATE_CONTROL = "state"
    """The control for a value that a write tool rejected: whether the tool still accepts its first working call."""
    SEQUENTIAL = "alone"
    """The control for `CONCURRENT`."""
    CONCURRENT = "overlap"
    WITHOUT_FEATURE = "without"
    """From a client that lacks a feature that the tool requested."""
    WITH_FEATURE = "with"
    """The control for a call that failed in a client without a feature: the same call with the feature."""
    ACCEPTED_FORM = "consent"
    """With the tool's elicitation form accepted."""

    EXPERIMENT = "experiment"
    """Part of an experiment, which alone evaluates its result."""

    MASKED = "***"
    """Only in traces of release 0.1.0, which masked a case that happened to contain a secret."""

    @classmethod
    def _missing_(cls, value: object) -> ProbeCase | None:
        return cls.MASKED if cls.MASKED in str(value) else None


DECLARED_VALUE_CASES = (ProbeCase.ENUM, ProbeCase.BOUND, ProbeCase.NULL, ProbeCase.DEFAULT)
"""The cases that set one argument to a value that the schema itself states."""


class ProbeTag(TypedDict, total=False):
    """A probe has `case`, and a fixed call has `index`. Keys that do not apply are absent from the stored JSON."""

    case: ProbeCase
    argument: str
    """The name of the argument that the probe varied."""
    feature: str
    """The client feature that a `WITHOUT_FEATURE` probe lacked, or that a `WITH_FEATURE` probe added."""
    index: int
    """The fixed call's index in the suite's `calls`."""
