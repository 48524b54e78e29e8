"""Decides from a suite which work may write, and so must be isolated from other work."""

from hubbub.schemas.suite.placeholders import CONVERSATION_ID, contains_placeholder
from hubbub.schemas.suite.suite import Suite


def can_conversations_write(suite: Suite) -> bool:
    """Whether simulated users, or the setup and teardown calls of the server or of a goal, may write."""
    servers, goals = (
        (suite.server, *suite.other_servers),
        (goal for persona in suite.personas for goal in persona.goals),
    )
    return any(server.writes not in ("deny", []) or server.setup or server.teardown for server in servers) or any(
        goal.setup or goal.teardown for goal in goals
    )


def can_check_write(suite: Suite) -> bool:
    server = suite.server
    return bool(server.probe_writes != "deny" or server.setup or server.teardown or suite.calls)


def can_share_server_instance(suite: Suite) -> bool:
    """Whether one process of `server.start` can serve all conversations."""
    hooks = suite.hooks
    process_settings = [[server.start, server.cwd, server.env] for server in (suite.server, *suite.other_servers)]
    process_settings += [[persona.env] for persona in suite.personas]
    return not (
        can_conversations_write(suite)
        or contains_placeholder(process_settings, CONVERSATION_ID)
        or hooks.before_conversation
        or hooks.after_conversation
    )
