"""The input and the output of a capture."""

from dataclasses import dataclass, field
from typing import Any

from hubbub import Json


@dataclass(frozen=True, kw_only=True)
class ServerScript:
    name: str
    pages: list[list[Any]]
    """The pages of `tools/list`."""
    instructions: str | None = None
    is_modern: bool = False
    """Whether the server also speaks the protocol versions that begin with `server/discover`."""
    has_stdout_noise: bool = False


@dataclass(frozen=True, kw_only=True)
class ScriptedCall:
    key: str
    """Identifies the call in `Capture.results`."""
    server: str
    tool: str
    arguments: Json = field(default_factory=dict)
    result: Json
    added_tool: Json | None = None
    """A tool that the call adds to the first page, with a list change notification."""


@dataclass(frozen=True)
class CaptureScenario:
    servers: list[ServerScript]
    calls: list[ScriptedCall]
    """A call to a tool that the client does not offer is skipped."""
    approves_tools: bool = True
    """If false, every call that needs the user's approval is refused."""


@dataclass(frozen=True)
class CapturedFunction:
    name: str
    description: str
    parameters: Json | str
    """A JSON schema, or a TypeScript declaration in code mode."""
    is_deferred: bool


@dataclass(frozen=True)
class CapturedResult:
    text: str
    image_count: int
    received_arguments: Json | None = None
    """None if the call did not reach the server."""


@dataclass(kw_only=True)
class ServerCapture:
    tools: dict[str, Json]
    """The definitions that the server offered, by name. Each description begins with the tool's marker."""
    requests: list[tuple[str, Json]]
    """The method and the parameters of each request from the client."""
    unlisted_tools: set[str]
    """The tools on pages that the client did not request."""
    functions: dict[str, CapturedFunction]
    """What the model can call, by the server's tool name."""


@dataclass(kw_only=True)
class Capture:
    servers: dict[str, ServerCapture]
    initial_context: str
    """The text of the model request before any search or call."""
    loaded_context: str
    """The text that the model has received once every tool is loaded."""
    results: dict[str, CapturedResult]
