"""Request and response models for preview links and report links."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Discriminator, Field, StringConstraints

from hubbub.schemas.base import LongText, Name, StrictModel
from hubbub.schemas.chats import ChatRateLimits
from hubbub.schemas.suite.server import WritePermission
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET

LinkState = Literal["open", "full", "spent", "moved", "expired", "revoked", "deleted"]


class LinkBudget(StrictModel):
    usd: float = Field(2, gt=0, le=10**6)
    """The limit for a model with a known price."""
    tokens: int = Field(DEFAULT_TOKEN_BUDGET, ge=1, le=10**15)


class BaseLinkOptions(StrictModel):
    name: Name | None = None
    """A label for the list of links. It is not shown to guests."""
    days: int = Field(14, ge=1, le=365)
    """The number of days until the link expires."""


class PreviewLinkOptions(BaseLinkOptions, ChatRateLimits):
    """A chat with the project's server."""

    kind: Literal["preview"]
    client: Name = "spec"
    model: Name | None = None
    """Defaults to the project's assistant model."""
    identity: Name | None = None
    """The identity whose credentials guests use. Defaults to the server's."""
    intro: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    tasks: list[LongText] = Field(default_factory=list, max_length=20)
    """Suggested tasks. A task with the same text as a persona's goal is compared with that goal."""
    writes: WritePermission = "deny"
    """The non-read-only tools that guests may call. The project's `writes` setting does not apply."""
    budget: LinkBudget = Field(default_factory=LinkBudget)
    conversations: int = Field(50, ge=1, le=10_000)
    diagnose: bool = True
    """Have the project's judge diagnose each chat when it ends, within `budget`."""


class ReportLinkOptions(BaseLinkOptions):
    """One run, or one finding, read-only."""

    kind: Literal["report"]
    run: Name | None = None
    """The run's id or number. Defaults to the last run that detected the finding."""
    finding: Name | None = None
    raw: bool = False
    """Include calls' arguments and results."""


LinkCreate = Annotated[PreviewLinkOptions | ReportLinkOptions, Discriminator("kind")]

LinkKind = Literal["preview", "report"]


class Link(BaseModel):
    id: str
    kind: LinkKind
    name: str
    state: LinkState = Field(
        description="`full`: the conversation limit is reached. `spent`: the budget is exhausted. "
        "`moved`: the server's address has changed. `deleted`: the report's run was deleted."
    )
    failure: str | None = Field(
        None, description="The provider's or Hubbub's error that ended the last chat, until a chat gets an answer."
    )
    terms: LinkCreate
    opened: int = Field(description="The number of page visits.")
    conversations: int
    usd: float
    tokens: int
    used: datetime | None
    created: datetime
    expires: datetime


class CreatedLink(Link):
    url: str = Field(description="Returned only at creation. Only its hash is stored.")
