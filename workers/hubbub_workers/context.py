"""The interfaces through which conversations and jobs use the runner. A handler takes only those that it needs."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from hubbub import Json
from hubbub.core.masking.masker import SecretMasker
from hubbub.db.database import Session
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.suite import RoleModels, Suite
from hubbub.schemas.trace import Trace
from hubbub_workers.browser.chromium import ChromiumBrowser
from hubbub_workers.emulation.other_servers import OtherServer
from hubbub_workers.llm import ModelClient
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.native_pool import NativeClientPool
from hubbub_workers.python_functions import PythonFunctions

type MarkWriteStarted = Callable[[], Awaitable[None]]
"""Await it before a call that may write. The conversation or job is never retried after that."""


@dataclass(frozen=True, kw_only=True)
class RunEnvironment:
    """A run's suite, and the resources for connecting to its server."""

    run_id: str
    project_id: str
    suite: Suite
    profiles: dict[str, ClientProfile]
    personas: dict[str, Persona]
    network: NetworkContext
    mask: SecretMasker
    chromium: ChromiumBrowser
    native_clients: NativeClientPool
    other_servers: Sequence[OtherServer] = ()
    functions: PythonFunctions = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ActiveConversation:
    """One attempt at a queued conversation."""

    id: str
    client: str
    model: str
    persona: str | None
    goal_index: int
    overlay: Json | None
    """Replaces the suite's overlay in a trial."""
    pause_seconds: float
    """The remaining duration of the run's pause at the time of the claim."""
    is_interactive: bool
    trace: Trace
    mark_write_started: MarkWriteStarted


class DatabaseAccess(Protocol):
    """Runs transactions off the event loop, and retries them while the database is unavailable."""

    async def run_read[T](self, query: Callable[[Session], T]) -> T: ...

    async def run_write[T](self, change: Callable[[Session], T]) -> T:
        """Commit `change`, which must be idempotent."""


class ModelAccess(Protocol):
    """A run's models. Calls through `client` are charged to the run's budget."""

    roles: RoleModels
    client: ModelClient

    async def prepare_models(self, names: Iterable[str | None]) -> None:
        """Make the named models ready to call. Raises `ProviderUnavailableError` if an API key is missing."""

    async def warm_up_model(self, name: str) -> None:
        """Do the initialisation that would otherwise delay the first call to a prepared model."""


class TraceRecorder(Protocol):
    def __call__(
        self, clients: list[str], label: str, kind: ConversationKind = ConversationKind.CHECK
    ) -> AbstractAsyncContextManager[Trace]:
        """Open a trace that is not in the run's plan. On exit it is stored with its detections."""
