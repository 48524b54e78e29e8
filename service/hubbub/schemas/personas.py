"""Request and response models for personas."""

from datetime import datetime

from pydantic import Field

from hubbub.schemas.base import LongText, Name, StrictModel
from hubbub.schemas.suite.persona import Persona


class StoredPersona(Persona):
    """A project's persona, with its secrets masked."""

    id: str
    draft: bool
    """Whether it was generated and is not yet accepted. Runs do not use drafts."""
    created: datetime
    revision: str
    """Changes at each save."""


class PersonaUpdate(Persona):
    """Accepts the read-only fields of a stored persona, so that a response can be sent back unchanged."""

    id: str | None = Field(None, exclude=True)
    """Ignored."""
    created: datetime | None = Field(None, exclude=True)
    """Ignored."""
    revision: str | None = Field(None, exclude=True)
    """The revision that the edit is based on. If the persona has changed since, the edit is refused with 409."""
    draft: bool = Field(False, exclude=True)


class PersonaGenerationRequest(StrictModel):
    audience: LongText
    """A sentence about who uses the server."""
    count: int = Field(6, ge=1, le=50)
    model: Name | None = None
    """The model for this job, in place of the project's."""
    extend: bool = False
    """Write the goals for the tools and arguments that no conversation has exercised."""
