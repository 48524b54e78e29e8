"""The events of a trace.

They are plain dataclasses, so that recording costs no validation, and Pydantic reads them back.
The code that records an event must first mask its secrets and replace its lone surrogates.
"""

from dataclasses import dataclass, field
from enum import StrEnum, nonmember
from typing import Annotated, Any, Literal

from pydantic import Discriminator

from hubbub import Json
from hubbub.schemas.diagnoses import JudgeHypothesis
from hubbub.schemas.guest_experience import GuestExperience
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase, ProbeTag

ModelRole = Literal["user", "assistant", "judge", "author"]
Ending = Literal[
    "done", "gave-up", "out-of-scope", "out-of-turns", "left", "idle", "blocked", "interrupted", "cancelled", "error"
]
Outcome = Literal["met", "not-met", "unknown"]
Blame = Literal["server", "client", "model", "simulator", "unknown"]
CallOrigin = Literal["model", "probe", "fixed", "setup", "teardown", "state", "app", "hand", "replay"]
ToolResultStatus = Literal[
    "sent", "other-server", "blocked", "declined", "rival", "built-in", "unknown-tool", "malformed", "invalid"
]
FaultCause = Literal[
    "no-such-command",
    "not-executable",
    "bad-directory",
    "exited",
    "unreachable",
    "wrong-path",
    "unauthorized",
    "login-required",
    "tls",
    "protocol-version",
    "address-refused",
    "http-error",
    "refused",
    "timeout",
    "flood",
    "too-large",
    "malformed",
    "endless-pages",
]


class ConversationKind(StrEnum):
    """What produced a trace."""

    SWARM = "swarm"
    PROMPT = "prompt"
    CHECK = "check"
    GUEST = "guest"
    PLAYGROUND = "playground"
    RECORDING = "recording"
    REPLAY = "replay"

    PLANNED_KINDS = nonmember((SWARM, PROMPT))
    """The conversations that a suite plans."""
    HUMAN_KINDS = nonmember((GUEST, PLAYGROUND))
    USER_KINDS = nonmember((SWARM, GUEST, PLAYGROUND))
    """A simulated or human user writes the messages and rates the answers."""
    USER_AND_PROMPT_KINDS = nonmember((SWARM, PROMPT, GUEST, PLAYGROUND, RECORDING))
    """Every kind that has an assistant. A recording has only its tool calls."""
    PROBE_KINDS = nonmember((CHECK, REPLAY))
    """Hubbub calls the server directly, without a model."""


@dataclass(kw_only=True)
class BaseEvent:
    seq: int = 0
    """The zero-based index in the trace."""
    at: float = 0
    """Milliseconds since the trace began."""
    turn: int = 0
    """The one-based turn number. It is 0 before the first message."""


@dataclass(kw_only=True)
class StartedEvent(BaseEvent):
    type: Literal["started"] = "started"
    kind: ConversationKind
    clients: list[str]
    """The clients that this trace represents. Only a check's trace has several."""
    model: str | None = None
    persona: str | None = None
    goal: str | None = None
    timestamp: float = 0
    """When the trace began, in seconds since 1970 by its worker's clock. It is 0 in traces of release 0.1.0."""
    scope_id: str | None = None
    """The value of `${hubbub.conversation_id}` in a job's trace. In a conversation, that value is its id."""


@dataclass(kw_only=True)
class FrameEvent(BaseEvent):
    """A raw JSON-RPC message."""

    type: Literal["frame"] = "frame"
    direction: Literal["sent", "received"]
    text: str
    connection: int = 0


@dataclass(kw_only=True)
class ProcessOutputEvent(BaseEvent):
    """Standard error, or a line on standard output that is not JSON-RPC."""

    type: Literal["output"] = "output"
    stream: Literal["stdout", "stderr"]
    text: str
    connection: int = 0


@dataclass(kw_only=True)
class ConnectedEvent(BaseEvent):
    type: Literal["connected"] = "connected"
    transport: Literal["stdio", "http", "sse"]
    protocol: str
    server: Json
    capabilities: Json
    instructions: str | None = None
    oauth: bool = False
    identity: str | None = None
    ms: float = 0
    connection: int = 0


@dataclass(kw_only=True)
class FaultEvent(BaseEvent):
    """A failure of the server or of the transport."""

    type: Literal["fault"] = "fault"
    cause: FaultCause
    detail: str
    method: str | None = None
    """The method of the pending request. None while connecting."""
    tool: str | None = None
    status: int | None = None
    """The HTTP status, or the process's exit status."""
    stderr: str = ""
    connection: int = 0
    retry_after: float | None = None
    """The response's Retry-After header, in seconds."""
    request_sent: bool = True
    """False if no TCP connection could be made, so that the request cannot have caused the fault."""

    @property
    def is_rate_limit(self) -> bool:
        return self.cause == "http-error" and (self.status == 429 or (self.status == 503 and bool(self.retry_after)))

    @property
    def is_access_restriction(self) -> bool:
        """Whether a correct server would also reject the request, so that the fault is no evidence of a bug."""
        return self.cause == "login-required" or self.is_rate_limit


@dataclass(kw_only=True)
class ToolsListedEvent(BaseEvent):
    """The pages of `tools/list` that were read."""

    type: Literal["listed"] = "listed"
    pages: list[list[Any]]
    more: bool = False
    """Whether the last page that was read had a cursor."""

    @property
    def tools(self) -> list[Json]:
        """The entries of all pages that are JSON objects. An entry may lack a name, or repeat one."""
        return [tool for page in self.pages for tool in page if isinstance(tool, dict)]

    @property
    def tools_by_name(self) -> dict[str, Json]:
        """The first definition of each name, in list order."""
        definitions: dict[str, Json] = {}
        for tool in self.tools:
            if isinstance(tool.get("name"), str):
                definitions.setdefault(tool["name"], tool)
        return definitions


@dataclass(kw_only=True)
class ClientChange:
    """One change that a client's rule made to data from the server."""

    rule: str
    detail: str
    tool: str | None = None
    lost: Literal["text", "call", "tool", "server", "chat"] | None = None
    grade: str | None = None


@dataclass(kw_only=True)
class ToolsOfferedEvent(BaseEvent):
    """The tool definitions and instructions that are sent to the assistant's model."""

    type: Literal["offered"] = "offered"
    tools: list[Json]
    names: dict[str, str]
    """The server's name for each of its tools, by the name that the model sees."""
    other_names: dict[str, str] = field(default_factory=dict)
    """The same for the tools of `other_servers`, each as `server/tool`."""
    instructions: str | None = None
    changes: list[ClientChange] = field(default_factory=list)


@dataclass(kw_only=True)
class UserMessageEvent(BaseEvent):
    type: Literal["said"] = "said"
    text: str
    by: Literal["simulated", "human", "script", "app"]


@dataclass(kw_only=True)
class ModelCallEvent(BaseEvent):
    type: Literal["model"] = "model"
    role: ModelRole
    model: str
    input_tokens: int = 0
    """Includes cached tokens."""
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """None if the model's price is unknown."""
    saved_usd: float = 0
    ms: float = 0
    retries: int = 0
    error: str | None = None
    refused: Literal["context", "tools"] | None = None
    """Set if the provider rejected the request for its context length, or for a tool's name or schema."""
    is_reused: bool = False
    """Whether an incremental run reused a recorded reply. The token counts are then those of the recorded call."""


@dataclass(kw_only=True)
class ToolCallRequest:
    id: str
    name: str
    arguments: str
    """The model's raw output, which may be invalid JSON."""


@dataclass(kw_only=True)
class AssistantMessageEvent(BaseEvent):
    """One assistant message, with text, tool calls or both."""

    type: Literal["answered"] = "answered"
    text: str = ""
    calls: list[ToolCallRequest] = field(default_factory=list)


@dataclass(kw_only=True)
class TextDeltaEvent(BaseEvent):
    """A streamed chunk of an assistant message, in a chat with a human."""

    type: Literal["delta"] = "delta"
    text: str


@dataclass(kw_only=True)
class DialogOpenedEvent(BaseEvent):
    """A dialog that is waiting for a human's answer."""

    type: Literal["asked"] = "asked"
    dialog: Literal["approval", "elicitation"]
    request: Json


@dataclass(kw_only=True)
class ApprovalEvent(BaseEvent):
    type: Literal["approval"] = "approval"
    call_id: str
    tool: str
    decision: Literal["approved", "declined", "edited"]
    arguments: Json


@dataclass(kw_only=True)
class ServerRequestEvent(BaseEvent):
    """A request from the server to the client. `answer` is None if the client lacks the capability."""

    type: Literal["requested"] = "requested"
    feature: Literal["elicitation", "sampling", "roots"]
    request: Json
    answer: Json | None = None
    connection: int = 0


@dataclass(kw_only=True)
class ToolCallEvent(BaseEvent):
    """A tool call that was sent to the server, and its outcome."""

    type: Literal["call"] = "call"
    tool: str
    arguments: Any
    origin: CallOrigin
    status: Literal["ok", "error", "rpc-error", "fault"]
    """`error` is a result with isError. With `fault`, a preceding FaultEvent has the cause."""
    result: Json | None = None
    error: Json | None = None
    """The JSON-RPC error, or the fault's `cause` and `message`."""
    ms: float = 0
    size: int = 0
    call_id: str | None = None
    probe: ProbeTag | None = None
    """The test case. Set for a probe, a fixed call or a replay of either."""
    connection: int = 0
    identity: str | None = None
    """Set if the call named an identity. Its connection's other events, including faults, are not in the trace."""

    @property
    def is_unsent(self) -> bool:
        """Whether the call's identity could not connect."""
        return self.status == "fault" and (self.error or {}).get("sent") is False

    @property
    def probe_case(self) -> ProbeCase | None:
        return self.probe.get("case") if self.probe else None

    @property
    def fixed_call_index(self) -> int | None:
        """The call's index in the suite's `calls`, if it is a fixed call."""
        return self.probe.get("index") if self.probe else None


@dataclass(kw_only=True)
class ToolResultEvent(BaseEvent):
    """The result that the model received for one of its tool calls."""

    type: Literal["shown"] = "shown"
    call_id: str
    name: str
    """The name that the model used."""
    tool: str | None
    """The server's name for the tool. None for the client's built-in tools and for unknown tools."""
    status: ToolResultStatus
    """`built-in` is the client's search or resource tool. `invalid` failed the client's own validation."""
    other_tool: str | None = None
    """`server/tool`, if the model called a tool of one of `other_servers`. `tool` is then None."""
    other_status: Literal["ok", "error", "rpc-error", "fault"] | None = None
    """The outcome of a call with the status `other-server`, which has no ToolCallEvent."""
    text: str
    images: list[str] = field(default_factory=list)
    """data: URLs."""
    changes: list[ClientChange] = field(default_factory=list)


@dataclass(kw_only=True)
class RatingEvent(BaseEvent):
    """The rating of the event's turn. A later one for the same turn replaces it."""

    type: Literal["rated"] = "rated"
    rating: int
    reason: str
    by: Literal["simulated", "human"]
    rough: bool = False
    """Whether the built-in model gave the rating."""


@dataclass(kw_only=True)
class JudgeRemark:
    """An observation by the judge, with verified citations."""

    text: str
    evidence: list[int]
    tool: str | None = None


@dataclass(kw_only=True)
class VerdictEvent(BaseEvent):
    type: Literal["verdict"] = "verdict"
    outcome: Outcome
    by: Literal["expect", "judge", "ending"]
    reason: str
    evidence: list[int] = field(default_factory=list)
    rough: bool = False
    unsupported: JudgeRemark | None = None
    """A claim by the assistant that the trace does not support."""
    missing: JudgeRemark | None = None
    """A capability that the user requested and no tool provides. Only traces of release 0.1.0 have it."""
    better_tool: JudgeRemark | None = None
    """A tool that was more suitable than the one called."""
    hypotheses: list[JudgeHypothesis] = field(default_factory=list)
    """The faults that the judge suspects in the server, whatever the outcome."""
    experience: GuestExperience | None = None
    """Set in a guest's chat."""


@dataclass(kw_only=True)
class AppMessageEvent(BaseEvent):
    """A message over the bridge between an app and its host."""

    type: Literal["app-message"] = "app-message"
    direction: Literal["to-app", "from-app"]
    message: Json
    view: int = 0
    """The `seq` of the AppViewEvent that opened the app."""
    answers: bool = False
    """Whether it is the worker's response to one of the app's requests."""


@dataclass(kw_only=True)
class AppViewEvent(BaseEvent):
    """The opening of an app or, if `view` is set, a browser's rendering of it."""

    type: Literal["app-view"] = "app-view"
    tool: str
    uri: str
    client: str
    call: int | None = None
    """The `seq` of the ToolCallEvent that the app displays."""
    view: int | None = None
    """The `seq` of the AppViewEvent that opened the app."""
    resource: Json | None = None
    """The resource at `uri`. Only the first opening of that URI in a trace has it."""
    problem: Json | None = None
    """The `step` at which opening failed, and the `detail`."""
    theme: Literal["light", "dark"] | None = None
    text: str = ""
    """The accessible text."""
    screenshot: str | None = None
    """A data: URL."""
    measured: Json = field(default_factory=dict)

    @property
    def is_open_event(self) -> bool:
        return self.view is None and self.problem is None

    @property
    def has_valid_measurements(self) -> bool:
        """Whether a browser rendered the app without Hubbub or its network blocking it."""
        return bool(self.measured) and not self.measured.get("hindered")


@dataclass(kw_only=True)
class NoteEvent(BaseEvent):
    """An action that Hubbub took or skipped, such as `untested`, `step-limit` or `context-trimmed`."""

    type: Literal["note"] = "note"
    topic: NoteTopic
    text: str
    tool: str | None = None
    data: Json = field(default_factory=dict)


@dataclass(kw_only=True)
class EndedEvent(BaseEvent):
    type: Literal["ended"] = "ended"
    ending: Ending
    detail: str = ""
    blame: Literal["server", "provider", "hubbub", "budget", "outage"] | None = None
    """The component whose failure ended the conversation. Only server failures count in a success rate."""


TraceEvent = Annotated[
    StartedEvent
    | FrameEvent
    | ProcessOutputEvent
    | ConnectedEvent
    | FaultEvent
    | ToolsListedEvent
    | ToolsOfferedEvent
    | UserMessageEvent
    | ModelCallEvent
    | AssistantMessageEvent
    | TextDeltaEvent
    | DialogOpenedEvent
    | ApprovalEvent
    | ServerRequestEvent
    | ToolCallEvent
    | ToolResultEvent
    | RatingEvent
    | VerdictEvent
    | AppMessageEvent
    | AppViewEvent
    | NoteEvent
    | EndedEvent,
    Discriminator("type"),
]
