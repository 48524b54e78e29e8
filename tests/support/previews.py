"""Helpers that create preview links and chat through them as a guest."""

import json
import secrets
from types import SimpleNamespace

from tests.support.scripted_model import build_tool_call, get_response_schema, get_tool_names


def answer_guest_request(body):
    """A `model.script` that answers the message `call TOOL {"a": 1}` with that tool call, and echoes other messages."""
    last_message = body["messages"][-1]
    if get_response_schema(body):
        return None
    if last_message["role"] == "tool":
        return f"The result is **in**: {last_message['content'][:300]}"
    if not last_message["content"].startswith("call "):
        return f"You said: {last_message['content']}"
    tool, _, arguments = last_message["content"].removeprefix("call ").partition(" ")
    return build_tool_call(next(name for name in get_tool_names(body) if name.endswith(tool)), arguments or "{}")


def create_preview_link(service, **settings):
    """Creates a preview link in the project `shop`, and returns its `id`, `url` and API path (`api`).

    `diagnose` defaults to false, so that no judge request follows the end of a chat.
    """
    response = service.api.post("/projects/shop/links", json={"kind": "preview", "diagnose": False, **settings})
    assert response.status_code == 201, response.text
    link = response.json()
    return SimpleNamespace(id=link["id"], url=link["url"], api=f"/projects/shop/links/{link['id']}")


class GuestClient:
    """An HTTP client that has opened a preview link as a guest."""

    def __init__(self, service, link):
        self.http, self.link, self.chat = service.create_client(base=""), link, None
        self.page = self.http.get(link.url)

    def send_message(self, text, **fields):
        """Sends `text`, starting a chat if none is open, and returns the HTTP response."""
        if self.chat:
            return self.post_entry(kind="say", text=text, **fields)
        response = self.http.post(f"{self.link.url}/chats", json={"key": secrets.token_hex(4), "text": text, **fields})
        self.chat = response.json().get("url")
        return response

    def post_entry(self, **entry):
        return self.http.post(self.chat, json={"key": secrets.token_hex(4), **entry})

    def wait_for_text(self, text):
        """Reads the chat's event stream until it contains `text`, and returns everything received."""
        received_text = ""
        with self.http.stream("GET", self.chat) as stream:
            for line in stream.iter_lines():
                received_text += f"{json.loads(line[5:]) if line.startswith('data:') else line}\n"
                if text in received_text:
                    return received_text
        raise AssertionError(f"the stream ended without {text!r}:\n{received_text}")

    @property
    def conversation(self):
        """The API path of the chat's conversation."""
        return f"/projects/shop/conversations/{self.chat.rpartition('/')[2]}"


def send_chat_message(page, text):
    """Submits `text` in the chat composer of `page`, and waits until the composer is no longer busy."""
    page.get_by_label("Your message").fill(text)
    page.get_by_label("Your message").press("Enter")
    page.locator(".composer:not([aria-busy=true])").wait_for(state="attached")
