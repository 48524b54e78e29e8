"""Converts a result's content blocks to the text and images that a model accepts."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from hubbub import Json
from hubbub_workers.inspection.tool_metadata import get_nested

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64_PATTERN = re.compile(r"[A-Za-z0-9+/]+={0,2}")

type BlockKind = Literal["text", "image", "link", "other"]


@dataclass(frozen=True)
class ContentBlock:
    kind: BlockKind
    text: str
    """For an image, its data: URL."""
    is_for_model: bool


def parse_content_blocks(result: Json) -> list[ContentBlock]:
    content = result.get("content")
    if not isinstance(content, list):
        return []
    return [ContentBlock(*_parse_block(block), _is_for_model(block)) for block in content if isinstance(block, dict)]


def _is_for_model(block: Json) -> bool:
    audience = get_nested(block, "annotations", "audience")
    return not isinstance(audience, list) or "assistant" in audience


def _parse_block(block: Json) -> tuple[BlockKind, str]:
    match block:
        case {"type": "text", "text": str(text)}:
            return "text", text
        case {"type": "resource", "resource": {"text": str(text)}}:
            return "other", text
        case {"type": "resource_link", "uri": str(uri)}:
            return "link", f"[Link to {block.get('name', 'a resource')}: {uri}]"
        case {"type": "image", "mimeType": media_type, "data": data} if _is_image(media_type, data):
            return "image", f"data:{media_type};base64,{data}"
        case {"type": "resource", "resource": {"mimeType": media_type, "blob": data}} if _is_image(media_type, data):
            return "image", f"data:{media_type};base64,{data}"
    media_type = block.get("mimeType") or get_nested(block, "resource", "mimeType") or block.get("type")
    return "other", f"[Content that cannot be shown: {str(media_type)[:100]}]"


def _is_image(media_type: Any, data: Any) -> bool:
    """Providers reject the whole request if an image has another media type or is not base64."""
    return media_type in _IMAGE_TYPES and isinstance(data, str) and bool(_BASE64_PATTERN.fullmatch(data))
