"""Request and response models for accounts, members, tokens and invitations."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from hubbub.schemas.base import Name, StrictModel


def _validate_email(text: str) -> str:
    user, _, host = text.partition("@")
    if not (user and host and text.isprintable()) or " " in text:
        raise ValueError("not a valid email address")
    return text


Email = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=254), AfterValidator(_validate_email)
]
Password = Annotated[str, StringConstraints(min_length=10, max_length=1000)]


class Person(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    email: str | None
    admin: bool
    created: datetime


class Caller(Person):
    """The authenticated sender of a request."""

    has_password: bool
    came_by_link: bool
    """Whether the session came from a one-time link, which allows setting a password without the old one."""


class AccountUpdate(StrictModel):
    name: Name
    email: Email
    password: Password


class PersonUpdate(StrictModel):
    admin: bool


ProjectRole = Literal["editor", "viewer"]


class Member(BaseModel):
    person: Person
    role: ProjectRole


class MemberUpdate(StrictModel):
    role: ProjectRole


class TokenCreate(StrictModel):
    name: Name
    days: int | None = Field(None, ge=1, le=3650)
    """The lifetime in days. By default the token does not expire."""


class ApiToken(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    created: datetime
    expires: datetime | None
    used: datetime | None = Field(description="The time of last use, updated at most once an hour.")


class CreatedApiToken(ApiToken):
    token: str = Field(description="Returned only at creation.")


class InvitationCreate(StrictModel):
    role: ProjectRole = "viewer"
    note: str = Field("", max_length=200)
    """A note about the recipient."""


class Invitation(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    role: ProjectRole
    note: str
    created: datetime
    expires: datetime


class CreatedInvitation(Invitation):
    url: str = Field(description="Returned only at creation. It can be used once.")


class InvitationDetails(BaseModel):
    """The project, role and inviter of an invitation."""

    project: str
    role: ProjectRole
    inviter: str
