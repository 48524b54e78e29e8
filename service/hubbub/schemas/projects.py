"""Request and response models for projects."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from hubbub import Json
from hubbub.schemas.accounts import ProjectRole
from hubbub.schemas.base import Name, Slug, StrictModel
from hubbub.schemas.suite.server import Server, WritePermission


class ProjectCreate(StrictModel):
    slug: Slug


class Project(BaseModel):
    slug: str
    role: ProjectRole = Field(description="The caller's role in the project.")
    server: Server | None = Field(description="The server, with its secrets masked.")
    trusted: bool = Field(description="Whether the server was set from the command line on the service's host.")
    created: datetime


class PermissionsUpdate(StrictModel):
    """The tools that may be called. Omitted fields are unchanged."""

    tools: list[Name] | None = None
    exclude_tools: list[Name] = Field(default_factory=list)
    writes: WritePermission = "deny"
    probe_writes: WritePermission = "deny"
    read_only: list[Name] = Field(default_factory=list)


class ServerCatalogue(BaseModel):
    """The server's information and tools, from the latest connection test or check."""

    server: Json
    instructions: str | None
    tools: list[Json]
    seen: datetime


class ConfigParseRequest(StrictModel):
    text: str
    """A client's config file."""


class ParsedServer(BaseModel):
    name: str
    transport: Literal["stdio", "http", "sse"]
    server: Server | None = Field(description="The server definition, including the pasted secrets.")
    problems: list[str]
