"""Builds the suite under which a human chat runs."""

from hubbub.core.errors import InvalidInputError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.secrets import load_options
from hubbub.projects.service import load_server
from hubbub.schemas.suite.server import WritePermission
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.native import get_profile_name
from hubbub.suite_files.clients.registry import get_profile, load_profiles

MAX_CHAT_TURNS = 50
MAX_CONCURRENT_CHATS = 25
"""The limit per run. Each chat may keep a server process running."""
_INHERITED_OPTIONS = ("identities", "hooks", "profiles", "max_steps", "timeout", "overlay", "dismiss", "budget")


def build_chat_suite(
    session: Session, project: ProjectRow, client: str, model: str | None, writes: WritePermission, identity: str | None
) -> Suite:
    """Build a suite with only the project settings that a chat needs, so that other edits end no chat."""
    options = load_options(session, project)
    if not (model := model or next(iter(options.resolve_role_models().assistant), session.settings.model)):
        raise InvalidInputError("no model is named: choose one in the project's settings, or set HUBBUB_MODEL")
    server = load_server(session, project)
    return Suite(
        project=project.slug,
        server=server.model_copy(
            update={"writes": writes, "probe_writes": "deny", "identity": identity or server.identity}
        ),
        clients=[get_profile(get_profile_name(client.lower()), load_profiles(options.profiles)).name],
        model=model,
        max_turns=MAX_CHAT_TURNS,
        concurrency=MAX_CONCURRENT_CHATS,
        **{name: getattr(options, name) for name in _INHERITED_OPTIONS},
    )


def get_masked_suite(session: Session, conversation: ConversationRow) -> Suite:
    """Return the suite of the conversation's run, with its secrets masked."""
    return Suite.model_validate(session.get_one(RunRow, conversation.run_id).suite)
