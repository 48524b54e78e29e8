"""A hypothesis about a fault, and the result of the experiment that tests it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from hubbub import Json
from hubbub.core.identifiers import compute_fingerprint
from hubbub.schemas.base import StoredDataclass
from hubbub.schemas.events import NoteEvent, TraceEvent
from hubbub.schemas.note_topics import NoteTopic

ExperimentStatus = Literal["confirmed", "refuted", "inconclusive"]


@dataclass(kw_only=True)
class Hypothesis(StoredDataclass):
    """A suspected fault. It holds all that its experiment needs, so that a replay can test it on a new connection."""

    kind: str
    """The kind of the finding, if it is confirmed."""
    variant: str
    """Which of the kind's experiments tests it, such as `filter` or `sort`."""
    tool: str | None
    argument: str = ""
    """The name of the tool's top-level argument that it concerns. Removing that argument refutes it."""
    subject: str = ""
    """What else distinguishes it, such as a result field. It is part of the fingerprint, so it must be stable."""
    parameters: Json = field(default_factory=dict)
    """The experiment's other inputs, such as the arguments of a successful call."""

    @property
    def key(self) -> str:
        """The `key` of the detection, if it is confirmed."""
        return ":".join(filter(None, (self.variant, self.argument, self.subject)))

    @property
    def tools(self) -> set[str]:
        """`tool`, and the other tools that `parameters` names as affected."""
        return set(filter(None, [self.tool, self.parameters.get("producer"), *self.parameters.get("consumers", ())]))

    @property
    def arguments(self) -> set[str]:
        """`argument`, and the other arguments that the experiment varies together with it."""
        return set(filter(None, [self.argument, *self.parameters.get("names", ())]))

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.kind, self.tool or "", self.key)


@dataclass(kw_only=True)
class ExperimentResult(StoredDataclass):
    status: ExperimentStatus
    detail: str
    """What was observed or, if inconclusive, why nothing could be concluded."""
    evidence: list[int] = field(default_factory=list)
    """The `seq` of each event that shows the fault."""
    control: list[int] = field(default_factory=list)
    """The `seq` of each event of the control."""
    title: str = ""
    """This field and the following ones describe the finding, and apply only to a confirmed hypothesis."""
    fix: str = ""
    severity: Literal["error", "warning"] = "warning"
    confidence: Literal["reproduced", "observed"] = "reproduced"
    """`observed` if the call that would prove the fault was not permitted."""
    shared_cause: str | None = None
    """Groups the tools that have the same fault. By default, the `key` of the hypothesis does."""


@dataclass(kw_only=True)
class ExperimentRecord(StoredDataclass):
    """The `data` of an `experiment` note."""

    hypothesis: Hypothesis
    result: ExperimentResult

    def to_note(self) -> NoteEvent:
        hypothesis, result = self.hypothesis, self.result
        label = " ".join(filter(None, (hypothesis.kind, hypothesis.tool, f"({hypothesis.key})")))
        text = f"{label}: {result.status}. {result.detail}"
        return NoteEvent(topic=NoteTopic.EXPERIMENT, text=text, tool=hypothesis.tool, data=self.to_stored_json())


def read_experiment_records(events: Iterable[TraceEvent]) -> dict[int, ExperimentRecord]:
    """The experiments among `events`, by the `seq` of their note."""
    return {
        event.seq: ExperimentRecord.from_stored_json(event.data)
        for event in events
        if isinstance(event, NoteEvent) and event.topic == NoteTopic.EXPERIMENT
    }


def collect_decided_fingerprints(events: Iterable[TraceEvent]) -> set[str]:
    """The fingerprints of the hypotheses that an experiment among `events` confirmed or refuted."""
    records = read_experiment_records(events).values()
    return {record.hypothesis.fingerprint for record in records if record.result.status != "inconclusive"}
