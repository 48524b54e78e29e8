"""A user simulated by a model. It sees what a human would see, and never a tool result or the success criteria."""

from collections import deque
from typing import Literal

from pydantic import BaseModel, Field

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.events import Ending, RatingEvent, ToolsListedEvent
from hubbub.schemas.suite.persona import Goal, Persona
from hubbub.schemas.trace import filter_events, index_tools_by_name
from hubbub_workers.browser.app_session import AppSession
from hubbub_workers.browser.app_viewer import AppViewer
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.conversation.users.base import EndConversationAction, SendMessageAction
from hubbub_workers.conversation.users.elicitation_forms import build_form_model, get_form_fields
from hubbub_workers.inspection.tool_metadata import get_nested
from hubbub_workers.prompts import format_current_date, load_behaviours, render_prompt

_ENDING_BY_MOVE: dict[str, Ending] = {"done": "done", "give-up": "gave-up", "out-of-scope": "out-of-scope"}
MAX_APP_ACTIONS_PER_TURN = 5
"""Counts clicks and text inputs."""
MAX_VIEWED_APPS_PER_TURN = 3
"""If a turn opens more apps, the user sees only the last ones."""
_MAX_REVIEWED_ARGUMENT_CHARS = 2000


class FirstMessageResponse(BaseModel):
    message: str = Field(min_length=1)


class UserTurnResponse(BaseModel):
    reason: str
    rating: int = Field(ge=1, le=5)
    move: Literal["say", "done", "give-up", "out-of-scope"]
    message: str


class UserAppTurnResponse(BaseModel):
    reason: str
    rating: int = Field(ge=1, le=5)
    move: Literal["say", "done", "give-up", "out-of-scope", "click", "type"]
    control: str
    message: str


class ApprovalResponse(BaseModel):
    reason: str
    decline: bool


class SimulatedUser:
    def __init__(self, model_client: RoleModelClient, persona: Persona, goal: Goal, app_viewer: AppViewer) -> None:
        self._model_client, self._persona, self._goal, self._app_viewer = model_client, persona, goal, app_viewer
        self._new_apps: deque[AppSession] = deque(maxlen=MAX_VIEWED_APPS_PER_TURN)
        self._knowledge_text = f"\nYou know: {goal.knows}" if goal.knows else ""
        self._system_prompt = render_prompt(
            "user",
            current_date=format_current_date(),
            name=persona.name,
            about=persona.about,
            habits=_format_behaviours(persona),
            want=goal.want,
            knows=self._knowledge_text,
        )
        self._transcript: list[str] = []
        self._low_rating_count = 0
        self._typo_applied = False

    async def choose_action(self, answer: str | None) -> SendMessageAction | EndConversationAction:
        if answer is None:
            prompt = render_prompt("user_opening", want=self._goal.want)
            return self._build_message_action(
                (
                    await self._model_client.request_structured(
                        self._system_prompt, prompt, FirstMessageResponse, max_tokens=300
                    )
                ).message
            )
        self._transcript.append(f"Assistant: {answer}")
        while self._new_apps:
            self._transcript += await self._app_viewer.show_app(self._new_apps.popleft())
        app_action_count = 0
        while not (action := self._get_app_action(clicked=app_action_count > 0)):
            response = await self._request_turn_response(may_use_app=app_action_count < MAX_APP_ACTIONS_PER_TURN)
            if not (isinstance(response, UserAppTurnResponse) and response.move in ("click", "type")):
                return self._convert_response_to_action(response)
            app_action_count += 1
            input_text = response.message if response.move == "type" else None
            self._transcript.append(await self._app_viewer.operate_control(response.control, input_text))
        return action

    def _get_app_action(self, *, clicked: bool) -> SendMessageAction | EndConversationAction | None:
        """Return the action that the open app forces, if any. An app's message counts only after a click, so that the
        turn has been rated.
        """
        if (app := self._app_viewer.app) is None:
            return None
        if app.blocked_tools:
            return EndConversationAction(
                "blocked", f"{app.blocked_tools[0]} may write, and writes to it are not allowed"
            )
        if not (clicked and (text := app.pop_message())):
            return None
        if app.profile.app_message == "fill-input":
            self._transcript.append(f"(The app put this in your message box, and has not sent it: {text})")
            return None
        self._transcript.append(f"You, through the app: {text}")
        return SendMessageAction(text, "app")

    def _convert_response_to_action(
        self, response: UserTurnResponse | UserAppTurnResponse
    ) -> SendMessageAction | EndConversationAction:
        self._low_rating_count = self._low_rating_count + 1 if response.rating <= 2 else 0
        if response.move != "say":
            return EndConversationAction(_ENDING_BY_MOVE[response.move])
        if self._low_rating_count >= self._persona.patience:
            return EndConversationAction(
                "gave-up", "the user's consecutive low ratings reached the persona's `patience`"
            )
        if not response.message.strip():
            return EndConversationAction(
                "done" if response.rating >= 4 else "gave-up", "the user's next message was empty"
            )
        return self._build_message_action(response.message)

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        if self._persona.approvals == "decline":
            self._transcript.append(f"(A dialog asked whether {tool} may run, and you declined.)")
            return None
        if self._should_review_call(tool) and (response := await self._request_approval(tool, arguments)).decline:
            self._transcript.append(f"(A dialog asked whether {tool} may run, and you declined: {response.reason})")
            return None
        if self._persona.approvals == "typo" and editable and not self._typo_applied:
            edited = insert_typo(arguments)
            self._typo_applied = edited != arguments
            arguments = edited
        self._transcript.append(
            f"(A dialog asked whether {tool} may run with {format_json(arguments, ascii_only=True)[:300]}; "
            "you allowed it.)"
        )
        return arguments

    def _should_review_call(self, tool: str) -> bool:
        """A review costs a model call, so read-only tools skip it. The built-in model's reviews are unreliable."""
        if self._persona.approvals != "review" or self._model_client.is_local:
            return False
        definitions = index_tools_by_name(reversed(filter_events(ToolsListedEvent, self._model_client.trace.events)))
        return get_nested(definitions.get(tool), "annotations", "readOnlyHint") is not True

    async def _request_approval(self, tool: str, arguments: Json) -> ApprovalResponse:
        prompt = render_prompt(
            "user_approval",
            chat="\n".join(self._transcript),
            tool=tool,
            arguments=format_json(arguments)[:_MAX_REVIEWED_ARGUMENT_CHARS],
        )
        return await self._model_client.request_structured(
            self._system_prompt, prompt, ApprovalResponse, max_tokens=300
        )

    async def answer_elicitation(self, params: Json) -> Json:
        message = str(params.get("message", ""))
        if params.get("mode") == "url":
            self._transcript.append(f"(You were asked to open a web page, and did not: {message})")
            return {"action": "cancel"}
        fields = format_json(get_form_fields(params))
        prompt = render_prompt("user_form", chat="\n".join(self._transcript), message=message, fields=fields)
        form = (
            await self._model_client.request_structured(
                self._system_prompt, prompt, build_form_model(fields), max_tokens=600
            )
        ).model_dump(by_alias=True, exclude_none=True)
        self._transcript.append(f"(A form said: {message} You chose to {form['action']} it.)")
        return {"action": "accept", "content": form["answers"]} if form["action"] == "accept" else {"action": "decline"}

    async def show_app(self, app: AppSession) -> None:
        self._new_apps.append(app)

    async def close_apps(self) -> None:
        await self._app_viewer.close()

    async def _request_turn_response(self, *, may_use_app: bool) -> UserTurnResponse | UserAppTurnResponse:
        frustration_text = (
            "\nThe answer before this one was no use, and you are losing patience." if self._low_rating_count else ""
        )
        prompt = render_prompt(
            "user_turn",
            chat="\n".join(self._transcript),
            want=self._goal.want,
            knows=self._knowledge_text,
            mood=frustration_text,
        )
        outline = self._app_viewer.outline
        if outline:
            prompt = render_prompt("user_app", question=prompt, outline=outline.text or "(nothing)")
        response: UserTurnResponse | UserAppTurnResponse
        if outline and outline.controls and may_use_app:
            prompt = render_prompt("user_app_controls", question=prompt)
            response = await self._model_client.request_structured(
                self._system_prompt, prompt, UserAppTurnResponse, max_tokens=400
            )
        else:
            response = await self._model_client.request_structured(
                self._system_prompt, prompt, UserTurnResponse, max_tokens=400
            )
        rating_event = RatingEvent(
            rating=response.rating, reason=response.reason, by="simulated", rough=self._model_client.is_local
        )
        self._model_client.trace.add_event(rating_event)
        return response

    def _build_message_action(self, text: str) -> SendMessageAction:
        self._transcript.append(f"You: {text.strip()}")
        return SendMessageAction(text.strip(), "simulated")


def _format_behaviours(persona: Persona) -> str:
    instructions = [load_behaviours().get(behaviour, behaviour) for behaviour in persona.behaviours]
    if persona.language:
        instructions.append(f"You write your messages in {persona.language}.")
    return "".join(f"\n{behaviour}" for behaviour in instructions)


def insert_typo(arguments: Json) -> Json:
    """Return `arguments` with the last two differing adjacent characters swapped, in the first string that has any."""
    for name, value in arguments.items():
        if isinstance(value, str):
            for index in range(len(value) - 2, -1, -1):
                if value[index] != value[index + 1]:
                    return {**arguments, name: value[:index] + value[index + 1] + value[index] + value[index + 2 :]}
    return arguments
