"""Manages the inference process, and sends it one request at a time."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.settings import Settings
from hubbub_workers.llm.errors import ProviderUnavailableError
from hubbub_workers.llm.local.chat_template import build_plain_messages, get_streamable_prefix, parse_assistant_message
from hubbub_workers.llm.local.grammar import build_schema_grammar, build_tools_grammar
from hubbub_workers.llm.messages import (
    Completion,
    CompletionSender,
    ModelPrompt,
    ProviderError,
    TextCallback,
    decode_provider_json,
)
from hubbub_workers.watchdog import watchdog

_OTHER_MODEL_HINT = "To use another model, name one such as openai/gpt-5.4-mini (CLI: --model), or set HUBBUB_MODEL."
_ENGINE_PATH = Path(__file__).with_name("engine.py")
_QUIET_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "RUST_LOG": "error", "NO_COLOR": "1"}


class LocalModel:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: asyncio.subprocess.Process | None = None
        self._start_lock = asyncio.Lock()
        self._request_lock = asyncio.Lock()
        self._ids = count(1)

    @property
    def _log_path(self) -> Path:
        return self._settings.ensure_directory() / "local-model.log"

    async def start_engine(self, on_progress: Callable[[str], None]) -> None:
        """Downloads and loads the model, unless it is running."""
        async with self._start_lock:
            if not self._process or self._process.returncode is not None:
                try:
                    async with self._request_lock:
                        await self._launch_process(on_progress)
                except BaseException:
                    await self.close()
                    raise

    async def _launch_process(self, on_progress: Callable[[str], None]) -> None:
        await self.close()
        with self._log_path.open("w") as log:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", _ENGINE_PATH),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                env=os.environ | _QUIET_ENVIRONMENT,
                start_new_session=True,
            )
        watchdog.register_group(self._process.pid)
        while "ready" not in (message := await self._read_message()):
            if "failed" in message:
                raise ProviderUnavailableError(f"{message['failed']} {_OTHER_MODEL_HINT}")
            on_progress(message["progress"])

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            watchdog.unregister_group(process.pid)
            await process.communicate()

    def create_sender(self, params: Json) -> CompletionSender:
        tools = params.get("tools")
        options = {name: params[name] for name in params.keys() & {"max_tokens", "temperature"}}
        grammar = build_tools_grammar(tools) if tools else None
        if "response_format" in params:
            grammar = build_schema_grammar(params["response_format"]["json_schema"]["schema"])
        constrained_options = options | {"grammar_type": "lark", "grammar": grammar} if grammar else options

        async def send(prompt: ModelPrompt) -> Completion:
            try:
                return await self._complete_prompt(prompt, tools, constrained_options)
            except ProviderError as error:
                if not tools or "Invalid grammar" not in error.text:
                    raise
                return await self._complete_prompt(prompt, tools, options)

        return send

    async def _complete_prompt(self, prompt: ModelPrompt, tools: list[Json] | None, options: Json) -> Completion:
        request = {"id": next(self._ids), "messages": build_plain_messages(prompt.messages, tools), "options": options}
        emitter = _TextDeltaEmitter(prompt.on_text)
        async with self._request_lock:
            text, final_message = await self._stream_answer(
                request, lambda text: emitter.emit_new_text(get_streamable_prefix(text) if tools else text)
            )
        if error := final_message.get("error"):
            raise ProviderError(400, error)
        message = parse_assistant_message(text, tools) if tools else {"content": text}
        emitter.emit_new_text(message["content"])
        return Completion(message, final_message["finish_reason"], final_message["usage"])

    async def _stream_answer(self, request: Json, on_partial_text: Callable[[str], None]) -> tuple[str, Json]:
        self._write_request(request)
        text = ""
        try:
            while True:
                message = await self._read_message()
                if message["id"] != request["id"]:
                    continue
                if "text" not in message:
                    return text, message
                text += message["text"]
                on_partial_text(text)
        except asyncio.CancelledError:
            self._write_request(None)
            raise

    def _write_request(self, request: Json | None) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(format_json(request, ascii_only=True).encode() + b"\n")

    async def _read_message(self) -> Json:
        if self._process and self._process.stdout and (line := await self._process.stdout.readline()):
            message: Json = decode_provider_json(line.decode())
            return message
        await self.close()
        raise ProviderUnavailableError(
            f"The local model stopped. It needs 5.5 GB of memory; see {self._log_path}. {_OTHER_MODEL_HINT}"
        )


class _TextDeltaEmitter:
    """Passes each newly appended part of a growing text to `on_text`."""

    def __init__(self, on_text: TextCallback | None) -> None:
        self._on_text = on_text
        self._length = 0

    def emit_new_text(self, text: str) -> None:
        if self._on_text and len(text) > self._length:
            self._on_text(text[self._length :])
            self._length = len(text)
