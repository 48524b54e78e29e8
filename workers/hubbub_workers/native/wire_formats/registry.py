"""The wire formats by name."""

from hubbub_workers.llm.messages import WireFormatName
from hubbub_workers.native.exchange import WireFormat
from hubbub_workers.native.wire_formats.anthropic import AnthropicFormat
from hubbub_workers.native.wire_formats.chat import ChatFormat
from hubbub_workers.native.wire_formats.gemini import GeminiFormat
from hubbub_workers.native.wire_formats.responses import ResponsesFormat

WIRE_FORMATS: dict[WireFormatName, WireFormat] = {
    "anthropic": AnthropicFormat(),
    "chat": ChatFormat(),
    "gemini": GeminiFormat(),
    "responses": ResponsesFormat(),
}
