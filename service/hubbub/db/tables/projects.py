"""Tables for projects and their personas."""

import hashlib
from datetime import datetime

from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import generate_id
from hubbub.db.columns import BaseRow, create_cascade_foreign_key


class PersonaRow(BaseRow):
    __tablename__ = "personas"
    __table_args__ = (UniqueConstraint("project_id", "name"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    project_id: Mapped[str] = create_cascade_foreign_key("projects")
    name: Mapped[str]
    persona: Mapped[Json]
    """With its secrets masked."""
    encrypted_persona: Mapped[str]
    draft: Mapped[bool] = mapped_column(default=False)
    """Generated, and not yet accepted. A draft takes no part in runs."""
    created: Mapped[datetime] = mapped_column(default=get_utc_now)

    @property
    def revision(self) -> str:
        """Changes at each save, because encryption is randomized."""
        return hashlib.sha256(self.encrypted_persona.encode()).hexdigest()[:32]


class PersonaRenameRow(BaseRow):
    __tablename__ = "persona_renames"

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    project_id: Mapped[str] = create_cascade_foreign_key("projects", index=True)
    old_name: Mapped[str]
    new_name: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=get_utc_now)


class ProjectRow(BaseRow):
    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    slug: Mapped[str] = mapped_column(unique=True)
    options: Mapped[Json] = mapped_column(default=dict)
    """With their secrets masked."""
    encrypted_options: Mapped[str | None]
    server: Mapped[Json | None]
    """With its secrets masked."""
    encrypted_server: Mapped[str | None]
    encrypted_synced_suite: Mapped[str | None] = mapped_column(deferred=True)
    """The values that runs of a suite wrote to the project. None if a person set the project up."""
    trusted: Mapped[bool] = mapped_column(default=False)
    """The server came from the command line, not the API, so it may be a command and any address."""
    next_run_at: Mapped[datetime | None]
    """The next time of the project's `schedule`."""
    schedule_problem: Mapped[str | None]
    """Why no run started at the last scheduled time."""
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
