"""A client profile: one client's behaviour as data, with the evidence for each value."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from hubbub import Json
from hubbub.schemas.base import Name, Slug
from hubbub.schemas.clients import fields
from hubbub.schemas.clients.facts import ClientFact, EvidenceGrade
from hubbub.schemas.clients.fields import Identifier, PositiveCount, ProfileModel

ProtocolVersion = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]


class ClientBehaviour(ProfileModel):
    """The values that a profile can set. Their docstrings are shown to users."""

    client_info: fields.ProductInfo
    """The `clientInfo` that it sends in the handshake."""
    protocol: ProtocolVersion
    """The newest protocol version that it offers. It accepts older ones."""
    initialize_protocol: ProtocolVersion | None
    """The version that it offers in `initialize`, if that is not the newest one that `protocol` allows."""
    capabilities: dict[str, Json]
    """The capabilities that it declares. The MCP Apps extension is added if it renders apps."""
    transports: tuple[Literal["stdio", "http", "sse"], ...]
    """The transports that it supports."""
    oauth: bool
    """Whether it supports OAuth."""
    oauth_registration: tuple[Literal["metadata-document", "dynamic"], ...]
    """How it can get an OAuth client id without the user, in order of preference."""
    timeout: float | None = Field(gt=0)
    """The timeout of a tool call, in seconds."""
    startup_wait: float | None = Field(gt=0)
    """The server start time, in seconds, from which it begins a turn without the tools. Reported, not emulated."""
    stdout_noise: Literal["unspecified", "ignored", "loses-server"]
    """The effect of lines on standard output that are not JSON-RPC, after the handshake."""

    pages: Literal["all", "first"]
    """The pages of `tools/list` that it reads."""
    list_changes: bool
    """Whether it lists the tools again after a `list_changed` notification."""
    naming: fields.ToolNaming
    """How it builds the tool name that is sent to the model."""
    name_check: fields.ToolNameCheck | None
    """The tool names that it rejects."""
    schema_checks: tuple[fields.SchemaCheck, ...]
    """The input schemas that it rejects."""
    schema_rewrites: tuple[fields.SchemaRewrite, ...]
    """The rewrites that it applies to an input schema, in order."""
    added_argument: Identifier | None
    """A boolean parameter that it adds to every tool, and passes on to the server."""
    description_limit: PositiveCount | None
    """The maximum length of a tool description, in characters."""
    instructions: bool
    """Whether the model receives the server's instructions."""
    instructions_limit: PositiveCount | None
    """The maximum length of the instructions, in characters."""
    app_only_tools: Literal["hidden", "shown"]
    """Whether app-only tools are sent to the model."""
    tool_cap: fields.ToolCountLimit | None
    """The maximum number of tools."""
    deferral: fields.ToolDeferral | None
    """When the model must search for a tool to get its definition."""
    resource_tools: fields.ResourceTools | None
    """The tools by which the model reads resources."""
    rivals: dict[Identifier, fields.BuiltInTool]
    """Its built-in tools, which compete with the server's."""

    argument_check: Literal["none", "validate", "coerce", "coerce-only"]
    """Whether it validates or coerces the model's arguments before a call. `coerce-only` never rejects them."""
    stringifies_objects: bool
    """Whether it sometimes sends an object argument as a JSON string. Reported, not emulated."""
    approval: Literal["never", "always", "unless-read-only", "unless-harmless"]
    """Which calls require the user's approval."""
    editable_approval: bool
    """Whether the user can edit the arguments in the approval dialog."""
    call_display: fields.CallDisplay
    """How it shows a call to the user."""

    result_half: Literal["both", "text", "text-first", "structured", "structured-alone"]
    """Which of text and structured content the model receives. `structured-alone` also drops images and resources."""
    images: bool
    """Whether the model receives a result's images."""
    resource_links: bool
    """Whether the model receives a result's resource links."""
    honours_audience: bool
    """Whether blocks whose `audience` is only the user are withheld from the model."""
    raw_errors: bool
    """Whether the model receives a failed call's whole result as JSON."""
    strips_controls: bool
    """Whether it removes invisible characters, such as zero-width spaces, from results."""
    result_template: Annotated[str, StringConstraints(pattern=r"\{text\}", max_length=1000)]
    """The template that wraps a result's `{text}`. `{seconds}` is the call's duration."""
    output_check: fields.OutputSchemaCheck | None
    """How it enforces a tool's output schema."""
    refused_output_drafts: tuple[Literal["draft-04", "draft-06", "draft-07", "2019-09"], ...]
    """The `$schema` values of an output schema for which it refuses calls. Reported, not emulated."""
    result_limit: fields.ResultLimit | None
    """How it truncates a large result."""

    apps: bool
    """Whether it renders MCP Apps."""
    app_host: fields.ProductInfo
    """The `hostInfo` that an app receives."""
    app_platform: Literal["web", "desktop", "mobile"]
    """The `platform` in an app's host context."""
    app_frame: fields.AppFrameSize
    """The size of an inline app's frame."""
    app_display_modes: tuple[Literal["inline", "fullscreen", "pip"], ...]
    """The display modes that an app may request."""
    app_backgrounds: fields.AppBackgrounds
    """The background colours of an app's frame."""
    app_style_variables: bool
    """Whether an app receives the host's CSS variables."""
    app_openai: bool
    """Whether apps get `window.openai`, and tools may use `openai/outputTemplate`."""
    app_features: tuple[fields.AppFeature, ...]
    """The host features that an app may use."""
    app_notices: tuple[fields.AppNotification, ...]
    """The notifications that an app receives, besides a call's input and result."""
    app_message: Literal["send", "fill-input", "refuse"]
    """What an app's `ui/message` does."""
    app_csp: fields.AppCspSettings
    """The Content-Security-Policy settings of an app's frame."""
    app_domain_suffix: fields.Hostname | None
    """The suffix that an app's `_meta.ui.domain` must have, if it is set. Reported, not emulated."""
    app_permissions: tuple[Literal["camera", "microphone", "geolocation", "clipboardWrite"], ...]
    """The permissions that an app can be granted."""
    app_sandbox: tuple[Literal["forms", "popups", "popups-to-escape-sandbox", "downloads", "pointer-lock"], ...]
    """The frame's sandbox flags other than `scripts`, without the `allow-` prefix."""


class ClientProfile(ClientBehaviour):
    """Unknown, inferred and unverified values are already replaced by `spec`'s. Instances compare by identity."""

    name: Slug
    title: Name
    facts: dict[str, ClientFact]
    """The evidence, by field name. An unknown value has no entry."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    @property
    def measured_version(self) -> str | None:
        """The client's version in the latest measurement, or None if no fact was measured."""
        measured_facts = [fact for fact in self.facts.values() if fact.grade == "measured"]
        return max(measured_facts, key=lambda fact: fact.date).version if measured_facts else None

    def get_evidence_grade(self, key: str) -> EvidenceGrade:
        return self.facts[key].grade if key in self.facts else "unknown"

    def has_capability(self, feature: str) -> bool:
        return feature in self.capabilities
