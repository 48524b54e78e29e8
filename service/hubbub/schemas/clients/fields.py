"""The nested models of a client profile."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from hubbub.schemas.base import Name, StrictModel

PositiveCount = Annotated[int, Field(ge=1)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
HexColour = Annotated[str, StringConstraints(pattern=r"^#[0-9a-fA-F]{6}$")]
Hostname = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9.-]+$")]


class ProfileModel(StrictModel):
    model_config = ConfigDict(frozen=True)


class ProductInfo(ProfileModel):
    name: Name
    version: Name = "1.0.0"
    title: Name | None = None


class ToolNaming(ProfileModel):
    template: Annotated[str, StringConstraints(pattern=r"\{tool\}", max_length=100)] = "{tool}"
    """A template with the placeholders `{server}` and `{tool}`."""
    lowercase_server: bool = False
    server_limit: PositiveCount | None = None
    punctuation: str | None = None
    """The characters allowed besides ASCII letters and digits. None allows all."""
    replacement: Literal["_", "-"] = "_"
    punycode: bool = False
    limit: int | None = Field(None, ge=16)
    overflow: Literal["cut", "hash", "ellipsis"] = "cut"
    clash: Literal["keep-first", "keep-last", "number", "hash"] = "keep-first"


class ToolNameCheck(ProfileModel):
    """Constraints on the tool name that the server declares."""

    limit: PositiveCount
    counts_server: bool = False
    """Whether the server's name counts towards the limit."""
    punctuation: str | None = None
    loses: Literal["tool", "server", "chat"] = "tool"


class ToolCountLimit(ProfileModel):
    limit: PositiveCount
    loses: Literal["tool", "server", "chat"] = "tool"
    """With `server`, listed tools are counted. Otherwise, the tools sent to the model in one request are."""


class ToolDeferral(ProfileModel):
    search_tool: Identifier = "tool_search"
    from_tools: PositiveCount = 1
    """The tool count, including built-in tools, at which the server's tools are deferred."""
    always_for: tuple[Name, ...] = ()
    """The model families for which tools are deferred at any count."""
    results: int = Field(5, ge=1, le=50)
    announces: Literal["tools", "server"] = "tools"
    """Whether the model initially receives the tool names or only the server name."""
    opt_out: str | None = None
    """The `_meta` key that exempts a tool from deferral."""
    instructions_preview: PositiveCount | None = None
    """The number of characters of the instructions that the model receives initially, if tools are deferred.

    With `instructions`, each search result contains all of them.
    """


class SchemaCheck(ProfileModel):
    check: Literal[
        "draft-07",
        "draft-2020-12",
        "declared-draft",
        "array-items",
        "item-type-lists",
        "object-root",
        "plain-shapes",
        "property-names",
    ]
    loses: Literal["tool", "server", "chat"] = "tool"
    models: tuple[Name, ...] = ()
    """The model families that the check applies to. Empty means all."""


class SchemaRewrite(ProfileModel):
    rewrite: Literal[
        "object-root",
        "fill-description",
        "drop-root-combinators",
        "flatten-root-combinators",
        "drop-unknown-required",
        "drop-keywords",
        "keep-keywords",
        "cut-descriptions",
        "tuples-to-any-of",
        "nullable",
        "drop-null",
        "infer-types",
        "drop-unused-definitions",
        "compact",
        "inline-references",
        "fill-items",
        "close-root",
        "describe-keywords",
        "describe-root-combinators",
    ]
    models: tuple[Name, ...] = ()
    keywords: tuple[str, ...] = ()
    """For `drop-keywords`, `keep-keywords` and `describe-keywords`."""
    limit: PositiveCount = 1024
    """Characters for `cut-descriptions`, and bytes for `compact`."""


class BuiltInTool(ProfileModel):
    about: Name
    takes: tuple[Identifier, ...] = ()
    """The names of its parameters, which are all strings."""


class ResourceTools(ProfileModel):
    list: Identifier
    read: Identifier
    templates: Identifier | None = None


class OutputSchemaCheck(ProfileModel):
    draft: Literal["draft-07", "draft-2020-12"] | None = None
    """None follows the schema's own `$schema`."""
    accepts_json_text: bool = False
    """Whether JSON in the first text block is accepted when structuredContent is missing."""


class ResultLimit(ProfileModel):
    size: PositiveCount
    unit: Literal["characters", "bytes", "tokens"] = "characters"
    """A token is estimated as four bytes."""
    keeps: int | None = Field(None, ge=0)
    """The size to which a larger result is truncated. None means `size`."""
    head: float = Field(1, ge=0, le=1)
    """The fraction of `keeps` taken from the start. The rest is taken from the end."""
    reader: Identifier | None = None
    """The built-in tool that reads the full result, if the client saves it to a file."""
    single_text_only: bool = False
    raised_by: str | None = None
    """The `_meta` key by which a tool sets its own limit, in characters."""
    raised_to: PositiveCount | None = None
    """The maximum limit that a tool can set."""


class CallDisplay(ProfileModel):
    running: Name = "Running {title}"
    """Like `done`, a template with the placeholders `{title}`, `{tool}` and `{server}`."""
    done: Name = "Ran {title}"
    expanded: bool = False
    """Whether the arguments and the result are expanded by default."""


class AppFrameSize(ProfileModel):
    """The size of an app's frame, in CSS pixels."""

    width: PositiveCount
    max_height: PositiveCount


class AppBackgrounds(ProfileModel):
    light: HexColour
    dark: HexColour


class AppCspSettings(ProfileModel):
    honours: tuple[Literal["connectDomains", "resourceDomains", "frameDomains", "baseUriDomains"], ...]
    """The lists in an app's `_meta.ui.csp` that take effect."""
    resource_hosts: tuple[Hostname, ...] = ()
    """The hosts from which an app may load scripts, styles, images and fonts without declaring them."""
    connect_hosts: tuple[Hostname, ...] = ()
    allows_eval: bool = False


AppFeature = Literal[
    "open-links",
    "server-tools",
    "server-resources",
    "logging",
    "update-model-context",
    "download-file",
]
AppNotification = Literal["partial-input", "tool-cancelled", "context-changes", "teardown", "tool-info"]
