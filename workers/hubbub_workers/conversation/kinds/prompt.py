"""One fixed message, and the calls that it should cause."""

from dataclasses import dataclass

from hubbub import Json
from hubbub.schemas.events import EndedEvent
from hubbub_workers.browser.app_session import AppSession
from hubbub_workers.context import ActiveConversation, ModelAccess, RunEnvironment
from hubbub_workers.conversation.availability import AvailabilityMonitor
from hubbub_workers.conversation.loop import ConversationConfig, run_conversation
from hubbub_workers.conversation.outcome.expectations import evaluate_prompt
from hubbub_workers.conversation.outcome.verdict import build_ending_verdict
from hubbub_workers.conversation.users.base import EndConversationAction, SendMessageAction


@dataclass
class _ScriptedUser:
    text: str

    async def choose_action(self, answer: str | None) -> SendMessageAction | EndConversationAction:
        return SendMessageAction(self.text, "script") if answer is None else EndConversationAction("done")

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        return arguments

    async def answer_elicitation(self, params: Json) -> Json:
        return {"action": "cancel"}

    async def show_app(self, app: AppSession) -> None:
        """A scripted user ignores apps."""

    async def close_apps(self) -> None:
        pass


async def run_prompt_conversation(
    conversation: ActiveConversation,
    environment: RunEnvironment,
    models: ModelAccess,
    availability: AvailabilityMonitor,
) -> EndedEvent:
    suite, trace = environment.suite, conversation.trace
    await models.prepare_models(models.roles.assistant)
    prompt = suite.prompts[conversation.goal_index]
    config = ConversationConfig(suite.server, max_turns=1, availability=availability)
    ended = await run_conversation(conversation, environment, models.client, _ScriptedUser(prompt.say), config)
    verdict = evaluate_prompt(prompt, trace.events)
    # The rest of the expected calls might have followed the one that was blocked.
    is_undecided = ended.ending == "blocked" and verdict.outcome != "met" and len(prompt.calls) > 1
    trace.add_event(build_ending_verdict(ended) if is_undecided or ended.ending == "error" else verdict)
    return ended
