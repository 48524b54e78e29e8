"""A persona's attempt at one goal."""

from hubbub.schemas.events import EndedEvent
from hubbub.schemas.suite.credentials import get_persona_server
from hubbub_workers.browser.app_viewer import AppViewer
from hubbub_workers.context import ActiveConversation, ModelAccess, RunEnvironment
from hubbub_workers.conversation.availability import AvailabilityMonitor
from hubbub_workers.conversation.loop import ConversationConfig, run_conversation
from hubbub_workers.conversation.outcome.expectations import evaluate_forbidden_calls
from hubbub_workers.conversation.outcome.judge import describe_user
from hubbub_workers.conversation.outcome.verdict import decide_verdict
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.conversation.users.simulated import SimulatedUser


async def run_swarm_conversation(
    conversation: ActiveConversation,
    environment: RunEnvironment,
    models: ModelAccess,
    availability: AvailabilityMonitor,
) -> EndedEvent:
    suite, trace, roles = environment.suite, conversation.trace, models.roles
    assert roles.user and roles.judge and conversation.persona
    await models.prepare_models([roles.user, roles.judge, *roles.assistant])
    persona = environment.personas[conversation.persona]
    goal = persona.goals[conversation.goal_index]
    app_viewer = AppViewer(environment.chromium, environment.network.guard)
    user = SimulatedUser(RoleModelClient(models.client, "user", roles.user, trace), persona, goal, app_viewer)
    state_calls = goal.expect.state if goal.expect else []
    state_functions = goal.expect.functions if goal.expect else []
    server = get_persona_server(suite, persona)
    if goal.setup or goal.teardown:
        server = server.model_copy(
            update={"setup": server.setup + goal.setup, "teardown": goal.teardown + server.teardown}
        )
    config = ConversationConfig(server, suite.max_turns, state_calls, availability, state_functions)
    try:
        ended = await run_conversation(conversation, environment, models.client, user, config)
    except BaseException:
        # A call that `expect.never` forbids decides the outcome, whatever fails after it.
        if goal.expect and (verdict := evaluate_forbidden_calls(goal.expect, trace.events)):
            trace.add_event(verdict)
        raise
    judge = RoleModelClient(models.client, "judge", roles.judge, trace)
    user_description = environment.mask(describe_user(suite, persona))
    trace.add_event(await decide_verdict(judge, goal, user_description, trace.events, ended))
    return ended
