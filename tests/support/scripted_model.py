"""The `model` fixture: a scriptable endpoint in OpenAI's format, on loopback.

    model.name                      "openai/scripted"; every "openai/..." name is routed here, also in subprocesses
    model.requests                  the request bodies received
    model.violations                the error messages for requests that violated a rule in provider_rules.py
    model.call, model.arguments     a substring of the tool name that the default script calls, and the arguments
    model.queue_responses("Hi")     answers for the next requests, in order
    model.script = lambda body: ... answers when the queue is empty. It runs in a thread, so it may block

An answer is a str, a dict (sent as JSON text), a `build_tool_call(...)` or a list of them, a `ScriptedMessage`,
a `RawResponse`, or None for the default script, whose answer depends on the request:

- A schema in response_format: every boolean false, every enum at its first value, every number at its maximum.
- Tools, `model.call` among them, and the last message is not a tool result: one call.
- Otherwise: a sentence.
"""

import json
import re
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from tests.support.provider_rules import find_violation

API_KEY = "sk-scripted-0123456789abcdef"
DEFAULT_QUESTION = "Where is my order ORD-1042?"
DEFAULT_ANSWER = "Your order ORD-1042 has shipped and should arrive within two working days."
_ids = count(1)


@dataclass
class ScriptedMessage:
    """An assistant message that is sent unchanged. `usage=False` omits the usage field."""

    message: dict
    finish_reason: str = "stop"
    usage: dict | bool = True


@dataclass
class RawResponse:
    """A complete HTTP response, for other providers' formats and for malformed responses."""

    content: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


def build_error_response(status, message="Refused", *, code=None, retry_after=None):
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return RawResponse({"error": {"message": message, "type": "error", "param": None, "code": code}}, status, headers)


def build_tool_call(name, arguments=None, id=None):
    """Returns a message with one tool call. `arguments` is a dict, or a string that is sent unchanged."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    call_id = f"call_{next(_ids)}" if id is None else id
    return ScriptedMessage(
        _build_tool_call_message([{"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}])
    )


def _build_tool_call_message(calls):
    return {"role": "assistant", "content": None, "tool_calls": calls}


def get_response_schema(body):
    return (body.get("response_format") or {}).get("json_schema", {}).get("schema")


def get_tool_names(body):
    return [tool["function"]["name"] for tool in body.get("tools") or []]


def build_schema_instance(schema, root=None):
    """Returns the default script's answer for `schema`. `root` is the schema that `$ref` is resolved against."""
    root = root or schema
    if "$ref" in schema:
        return build_schema_instance(root["$defs"][schema["$ref"].rsplit("/", 1)[1]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return build_schema_instance(options[0], root)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    schema_type = schema.get("type")
    match schema_type[0] if isinstance(schema_type, list) else schema_type:
        case "object":
            return {
                name: build_schema_instance(property_schema, root)
                for name, property_schema in schema.get("properties", {}).items()
            }
        case "array":
            return [build_schema_instance(schema.get("items", {}), root)] * schema.get("minItems", 1)
        case "boolean":
            return False
        case "integer" | "number":
            return schema.get("maximum", 1)
        case "null":
            return None
    return DEFAULT_QUESTION


class ScriptedModel:
    name = "openai/scripted"

    def __init__(self):
        self.url = ""
        self.requests = []
        self.violations = []
        self.request_heads = []
        """The path and the headers of each request."""
        self.call = "search_orders"
        self.arguments = {"query": "ORD-1042"}
        self.script = lambda body: None
        self._queued = deque()

    def queue_responses(self, *answers):
        self._queued.extend(answers)

    def build_default_answer(self, body):
        if schema := get_response_schema(body):
            return build_schema_instance(schema)
        matching_names = [name for name in get_tool_names(body) if self.call in name]
        if matching_names and body["messages"][-1]["role"] != "tool":
            return build_tool_call(matching_names[0], self.arguments)
        return DEFAULT_ANSWER if body.get("tools") else DEFAULT_QUESTION

    def build_response(self, body):
        try:
            answer = self._queued.popleft()
        except IndexError:
            answer = self.script(body)
        if answer is None:
            answer = self.build_default_answer(body)
        return answer if isinstance(answer, RawResponse) else _build_completion(_convert_to_message(answer), body)


def _convert_to_message(answer):
    if isinstance(answer, list):
        return ScriptedMessage(
            _build_tool_call_message([call for part in answer for call in part.message["tool_calls"]])
        )
    if isinstance(answer, ScriptedMessage):
        return answer
    return ScriptedMessage({"role": "assistant", "content": answer if isinstance(answer, str) else json.dumps(answer)})


def _build_completion(answer, body):
    message = answer.message
    reason = "tool_calls" if message.get("tool_calls") and answer.finish_reason == "stop" else answer.finish_reason
    prompt_tokens = len(json.dumps(body)) // 4
    estimated_usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 40, "total_tokens": prompt_tokens + 40}
    usage = {"usage": estimated_usage if answer.usage is True else answer.usage} if answer.usage else {}
    metadata = {"id": f"c{next(_ids)}", "created": 0, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "finish_reason": reason, "message": message}
        return RawResponse({**metadata, "object": "chat.completion", "choices": [choice], **usage})
    deltas = [{"role": "assistant", "content": word} for word in re.findall(r"\S+\s*|\s+", message["content"] or "")]
    deltas += [{"tool_calls": [{"index": i, **call}]} for i, call in enumerate(message.get("tool_calls", []))]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}, {"choices": [], **usage}]
    events = [json.dumps({**metadata, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    stream = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return RawResponse(stream.encode(), headers={"content-type": "text/event-stream"})


class _ModelRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        model.requests.append(body)
        model.request_heads.append((self.path, {name.lower(): value for name, value in self.headers.items()}))
        if violation := find_violation(self.path, body):
            model.violations.append(violation)
            response = build_error_response(400, violation)
        else:
            response = model.build_response(body)
        content = response.content if isinstance(response.content, bytes) else json.dumps(response.content).encode()
        self.send_response(response.status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **response.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class _ModelHttpServer(ThreadingHTTPServer):
    request_queue_size = 1024


@contextmanager
def run_scripted_model():
    with _ModelHttpServer(("127.0.0.1", 0), _ModelRequestHandler) as server, pytest.MonkeyPatch.context() as patch:
        server.model = scripted_model = ScriptedModel()
        scripted_model.url = f"http://127.0.0.1:{server.server_port}"
        patch.setenv("OPENAI_API_KEY", API_KEY)
        for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL"):
            patch.setenv(name, f"{scripted_model.url}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield scripted_model
        server.shutdown()


@pytest.fixture
def model():
    with run_scripted_model() as scripted_model:
        yield scripted_model
