"""The assistant's messages. They are append-only until the context window is full, so that providers can cache them.

Claude binds each thinking block to the tools and messages before it, and rejects it once those have changed. So each
such change removes the thinking blocks.
"""

from hubbub import Json
from hubbub.schemas.events import ToolResultEvent
from hubbub_workers.llm.thinking import strip_bound_thinking

MIN_TRUNCATED_CHARS = 1000
_TRUNCATION_NOTICE = "\n[The rest was cut to fit the context window.]"


class MessageHistory:
    def __init__(self, system_prompt: str) -> None:
        self.messages: list[Json] = [{"role": "system", "content": system_prompt}]
        self._turn_starts: list[int] = []
        self._tools: list[Json] = []

    def set_tools(self, tools: list[Json]) -> None:
        """Call before each request, with the tools that it will offer."""
        if tools is not self._tools and tools != self._tools:
            self._remove_bound_thinking()
        self._tools = tools

    def begin_turn(self, text: str) -> None:
        self._turn_starts.append(len(self.messages))
        self.messages.append({"role": "user", "content": text})

    def add_results(self, results: list[ToolResultEvent], *, with_images: bool) -> None:
        self.messages += [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in results
        ]
        images = [{"type": "image_url", "image_url": {"url": url}} for result in results for url in result.images]
        if images and with_images:
            # OpenAI accepts no image in a tool message, so a user message carries the images.
            caption = {"type": "text", "text": "The images that the tools returned:"}
            self.messages.append({"role": "user", "content": [caption, *images]})

    def trim_history(self) -> str | None:
        """Shorten the history and return a description of the change, or None if nothing more can be removed."""
        result_indexes = [index for index, message in enumerate(self.messages) if message["role"] == "tool"]
        longest_index = max(result_indexes, key=lambda index: len(self.messages[index]["content"]), default=None)
        if longest_index is not None and len(text := self.messages[longest_index]["content"]) > 2 * MIN_TRUNCATED_CHARS:
            kept_chars = max(MIN_TRUNCATED_CHARS, len(text) // 4)
            self.messages[longest_index] = {
                **self.messages[longest_index],
                "content": text[:kept_chars] + _TRUNCATION_NOTICE,
            }
            self._remove_bound_thinking()
            return f"a tool result was cut from {len(text):,} to {kept_chars:,} characters"
        if len(self._turn_starts) > 1:
            first, second = self._turn_starts[:2]
            del self.messages[first:second]
            self._turn_starts = [start - (second - first) for start in self._turn_starts[1:]]
            self._remove_bound_thinking()
            return "the oldest turn was dropped"
        return None

    def _remove_bound_thinking(self) -> None:
        self.messages = [strip_bound_thinking(message) for message in self.messages]
