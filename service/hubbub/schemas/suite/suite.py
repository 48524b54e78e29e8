"""The suite: one description of a project, shared by the YAML file and the API."""

from collections import Counter
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from hubbub import Json
from hubbub.schemas.base import LongText, Name, Slug, StrictModel
from hubbub.schemas.suite.automation import MAX_NOTIFICATION_URLS, CronExpression, NotificationUrl
from hubbub.schemas.suite.checks import MAX_CHECKS, FixedCall, PromptCheck
from hubbub.schemas.suite.hooks import Hooks
from hubbub.schemas.suite.identity import MAX_IDENTITIES, Identity
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.tool_names import qualify_tool_name

NameList = Annotated[
    list[Name], BeforeValidator(lambda v: [v] if isinstance(v, str) else v, json_schema_input_type=str | list[str])
]

DEFAULT_TOKEN_BUDGET = 5_000_000
"""The token limit for models with no known price, if the budget does not set `tokens`."""
LOCAL_MODEL = "local"
"""The name of the built-in model."""
_TESTED_SERVER_FIELDS = {"identity", "probe_writes"}


class RoleModels(StrictModel):
    user: Name | None = None
    assistant: NameList = Field(default_factory=list, max_length=20)
    """One model, or several to compare."""
    judge: Name | None = None


class Budget(StrictModel):
    usd: float = Field(5, gt=0, le=10**6)
    """The limit for models whose price is known."""
    tokens: int | None = Field(None, ge=1, le=10**15)
    """The token limit for all models. If omitted, models with no known price are limited to 5 million tokens."""


class ToolOverlay(StrictModel):
    description: str | None = None
    parameters: dict[str, str] = Field(default_factory=dict)
    """Descriptions, by parameter."""


class Overlay(StrictModel):
    instructions: str | None = None
    tools: dict[str, ToolOverlay] = Field(default_factory=dict)


class GateThresholds(StrictModel):
    success: float | None = Field(None, ge=0, le=1)
    """The minimum fraction of goals met."""
    rating: float | None = Field(None, ge=1, le=5)
    """The minimum mean rating."""
    prompts: float | None = Field(None, ge=0, le=1)
    """The minimum fraction of attempts in which each prompt causes its expected calls."""


class DismissalRule(StrictModel):
    kind: Name
    tool: Name | None = None
    reason: LongText


class SuiteOptions(StrictModel):
    """All fields of a suite except its project, server and personas."""

    identities: dict[Name, Identity] = Field(default_factory=dict, max_length=MAX_IDENTITIES)
    """Named credentials for the server."""
    other_servers: list[Server] = Field(default_factory=list, max_length=50)
    """Servers whose tools are offered beside the tested server's. They are not tested."""
    hooks: Hooks = Field(default_factory=Hooks)
    """Commands and POST requests around the run and each conversation."""
    model: Name | None = None
    """A litellm model name, or `local`, for each role that `models` omits."""
    models: RoleModels = Field(default_factory=RoleModels)
    clients: NameList = Field(default_factory=lambda: ["spec"], min_length=1, max_length=100)
    """Names from `hubbub clients`, or `all`."""
    profiles: list[Json] = Field(default_factory=list, max_length=100)
    """Custom client profiles."""
    repeats: int = Field(1, ge=1, le=100_000)
    max_turns: int = Field(6, ge=1, le=100)
    max_steps: int = Field(8, ge=1, le=100)
    """The maximum number of assistant model calls per turn."""
    concurrency: int = Field(8, ge=1, le=10_000)
    """The maximum number of open conversations, across all workers."""
    timeout: float | None = Field(None, gt=0, le=86_400)
    """The timeout of each server request, in seconds. Defaults to the client's own, up to 300."""
    budget: Budget = Field(default_factory=Budget)
    calls: list[FixedCall] = Field(default_factory=list, max_length=MAX_CHECKS)
    prompts: list[PromptCheck] = Field(default_factory=list, max_length=MAX_CHECKS)
    overlay: Overlay = Field(default_factory=Overlay)
    """Descriptions and instructions that are sent to the model instead of the server's."""
    gate: GateThresholds = Field(default_factory=GateThresholds)
    dismiss: list[DismissalRule] = Field(default_factory=list)
    schedule: CronExpression | None = None
    """When a service starts runs: a cron expression with 5 fields, in UTC."""
    notify: list[NotificationUrl] = Field(default_factory=list, max_length=MAX_NOTIFICATION_URLS)
    """Apprise URLs that are told of a failed verdict, and of new or regressed findings."""

    @model_validator(mode="after")
    def _validate_other_servers(self) -> Self:
        # A server that names only a config file gets its name from that file.
        names = Counter(server.name for server in self.other_servers if not server.config)
        for name, count in names.items():
            if count > 1:
                raise ValueError(f"{count} of `other_servers` are named {name!r}; each needs its own name")
        for server in self.other_servers:
            if fields := sorted(_TESTED_SERVER_FIELDS & server.model_dump(exclude_defaults=True).keys()):
                raise ValueError(f"`{fields[0]}` applies only to the tested server, not to {server.name}")
        return self

    def find_other_server(self, tool: str) -> str | None:
        """Returns the name of the other server that `tool` refers to as `server/tool`, or None."""
        names = (server.name for server in self.other_servers)
        return next((name for name in names if tool.startswith(qualify_tool_name(name, ""))), None)

    def resolve_role_models(self) -> RoleModels:
        """Returns each role's model. An omitted role uses `model`, or else the first assistant model."""
        assistants = self.models.assistant or ([self.model] if self.model else [])
        fallback = self.model or next(iter(assistants), None)
        return RoleModels(user=self.models.user or fallback, assistant=assistants, judge=self.models.judge or fallback)


class Suite(SuiteOptions):
    project: Slug
    server: Server
    personas: list[Persona] = Field(default_factory=list, max_length=1000)

    @model_validator(mode="after")
    def _validate_unique_persona_names(self) -> Self:
        for name, count in Counter(persona.name for persona in self.personas).items():
            if count > 1:
                raise ValueError(f"{count} personas are named {name!r}; each needs its own name")
        return self
