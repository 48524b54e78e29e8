"""Tables for detections, findings, their occurrences in runs, and themes."""

from datetime import datetime

from sqlalchemy import Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from hubbub import Json
from hubbub.db.columns import BaseRow, create_cascade_foreign_key
from hubbub.schemas.findings import FindingState


class DetectionRow(BaseRow):
    """One detector's result on one conversation's trace."""

    __tablename__ = "detections"
    __table_args__ = (Index(None, "run_id", "finding", "conversation_id"), Index(None, "run_id", "root_fingerprint"))

    conversation_id: Mapped[str] = create_cascade_foreign_key("conversations", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = create_cascade_foreign_key("runs")
    at: Mapped[datetime]
    root_fingerprint: Mapped[str]
    """The fingerprint of the detection's cause, or its own if it has no cause."""
    theme_fingerprint: Mapped[str]
    """The fingerprint of the detection's theme, or its own if it has no theme."""
    finding: Mapped[str]
    """The fingerprint of the finding that it counts towards."""
    kind: Mapped[str]
    tool: Mapped[str | None]
    is_consequence: Mapped[bool]
    """Whether another detection is its cause."""
    is_sporadic: Mapped[bool]
    affects_user: Mapped[bool]
    category: Mapped[str | None]
    """Set for kinds that can be numerous. Detections of one category are grouped into themes."""
    text: Mapped[str]
    body: Mapped[Json]


class FindingRow(BaseRow):
    """A finding's state in its project. The row outlives its detections, so that a dismissal persists."""

    __tablename__ = "findings"

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str] = create_cascade_foreign_key("projects", index=True)
    state: Mapped[FindingState | None] = mapped_column(Text)
    latest: Mapped[Json | None] = mapped_column(deferred=True)
    """The finding as it was last seen. None if no concluded run shows it."""
    dismissal: Mapped[str | None]
    """The reason for the dismissal. None if the finding is not dismissed."""


class OccurrenceRow(BaseRow):
    """One run's observation of one finding: it occurred, or it could have occurred and did not."""

    __tablename__ = "occurrences"

    run_id: Mapped[str] = create_cascade_foreign_key("runs", primary_key=True)
    finding_id: Mapped[str] = mapped_column(primary_key=True, index=True)
    since: Mapped[datetime]
    at: Mapped[datetime]
    """`since` and `at` are the run's start time. For guests, they are the first and last occurrence."""
    seen: Mapped[bool]
    state: Mapped[FindingState | None] = mapped_column(Text)
    observation: Mapped[Json]
    finding: Mapped[Json | None] = mapped_column(deferred=True)


class ThemeRow(BaseRow):
    """A group of similar complaints, stored so that later runs assign them to the same finding."""

    __tablename__ = "themes"

    project_id: Mapped[str] = create_cascade_foreign_key("projects", primary_key=True)
    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    category: Mapped[str]
    position: Mapped[int]
    title: Mapped[str]
    keywords: Mapped[Json]
    """The weight of each stem."""
