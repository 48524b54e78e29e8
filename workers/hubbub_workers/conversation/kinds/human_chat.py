"""A human user's chat, through a preview link or in the playground."""

from collections.abc import Callable

from hubbub.schemas.events import EndedEvent
from hubbub_workers.context import ActiveConversation, ModelAccess, RunEnvironment
from hubbub_workers.conversation.loop import ConversationConfig, run_conversation
from hubbub_workers.conversation.users.human import ApprovalUnansweredError, HumanUser
from hubbub_workers.conversation.users.inbox_poller import InboxPoller


async def run_human_chat(
    conversation: ActiveConversation,
    environment: RunEnvironment,
    models: ModelAccess,
    inbox_poller: InboxPoller,
    *,
    request_checkpoint: Callable[[], None],
    idle_timeout_seconds: float,
) -> EndedEvent:
    """Run the chat until the user leaves or is idle. `request_checkpoint` has its digest and detections stored."""
    user = HumanUser(conversation, environment.mask, request_checkpoint, idle_timeout_seconds)
    await models.prepare_models(models.roles.assistant)
    await models.warm_up_model(conversation.model)
    config = ConversationConfig(environment.suite.server, environment.suite.max_turns)
    with inbox_poller.subscribe_to_inbox(conversation.id, user):
        try:
            ended = await run_conversation(conversation, environment, models.client, user, config)
        except ApprovalUnansweredError as error:
            ended = EndedEvent(ending=error.ending, detail=str(error))
    ended.blame = "hubbub" if ended.ending == "interrupted" else ended.blame
    return ended
