"""Converts a tool call's result to what a client sends to its model."""

import re
from dataclasses import dataclass, field
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json, try_parse_json
from hubbub.schemas.clients.fields import OutputSchemaCheck
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange, ToolCallEvent
from hubbub.schemas.trace import get_result_text
from hubbub_workers.emulation.results.content_blocks import ContentBlock, parse_content_blocks
from hubbub_workers.emulation.results.size_limits import get_result_limit, measure_size, truncate_result
from hubbub_workers.emulation.rules import LossScope, build_change
from hubbub_workers.inspection.result_cache import cache_by_recent_result, cache_by_result
from hubbub_workers.inspection.schema_validation import find_validation_error

_INVISIBLE_CHAR_PATTERN = re.compile(r"[\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")


@dataclass
class PresentedResult:
    text: str = ""
    images: list[str] = field(default_factory=list)
    """data: URLs."""
    changes: list[ClientChange] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The contents of oversized results that the model can read, by path."""


def present_result(call: ToolCallEvent, tool: Json, profile: ClientProfile) -> PresentedResult:
    if call.result is None:
        return PresentedResult(f"The call failed: {get_result_text(call)[:10_000]}")
    return _ResultPresenter(call, tool, profile).present_result(call.result)


def has_valid_null(result: Json, output_schema: Json) -> bool:
    """Whether `structuredContent` is an explicit null that `output_schema` allows, as 2026-07-28 permits."""
    return (
        "structuredContent" in result
        and result["structuredContent"] is None
        and not find_validation_error(output_schema, None)
    )


@cache_by_result
def _find_duplicate_texts(call: ToolCallEvent) -> set[str]:
    """The texts of the result's blocks that are the JSON of its `structuredContent`."""
    result = call.result or {}
    texts = (block.text for block in parse_content_blocks(result) if block.kind == "text")
    return {text for text in texts if try_parse_json(text) == result["structuredContent"]}


@cache_by_recent_result
def _format_structured_content(call: ToolCallEvent) -> str:
    return format_json((call.result or {})["structuredContent"], compact=True)


class _ResultPresenter:
    def __init__(self, call: ToolCallEvent, tool: Json, profile: ClientProfile) -> None:
        self._call = call
        self._tool = tool
        self._profile = profile
        self._presented = PresentedResult()

    def present_result(self, result: Json) -> PresentedResult:
        blocks, structured = parse_content_blocks(result), result.get("structuredContent")
        has_failed = self._call.status != "ok"
        if not has_failed and (problem := self._find_output_error(blocks, structured)):
            self._record_change("output-rejected", "output_check", problem, "call")
            self._presented.text = f"The call failed: {problem}"
        elif has_failed and self._profile.raw_errors:
            self._record_change("result-rewritten", "raw_errors", "the model gets the whole failed result as JSON")
            self._presented.text = self._apply_size_limit(
                f"The tool reported an error: {format_json(result, compact=True)}", is_single_block=True
            )
        else:
            blocks = self._select_content(self._filter_blocks(blocks), structured)
            text = "\n".join(block.text for block in blocks if block.kind != "image")
            text = self._rewrite_text(f"The tool reported an error: {text}" if has_failed else text)
            self._presented.text = self._apply_size_limit(text, is_single_block=len(blocks) == 1)
            self._presented.images = [block.text for block in blocks if block.kind == "image"]
        return self._presented

    def _record_change(self, rule: str, profile_field: str, detail: str, lost: LossScope | None = None) -> None:
        grade = self._profile.get_evidence_grade(profile_field)
        self._presented.changes.append(build_change(rule, detail, tool=self._call.tool, lost=lost, grade=grade))

    def _find_output_error(self, blocks: list[ContentBlock], structured: Any) -> str | None:
        check: OutputSchemaCheck | None = self._profile.output_check
        schema = self._tool.get("outputSchema")
        if check is None or not isinstance(schema, dict) or has_valid_null(self._call.result or {}, schema):
            return None
        if structured is None and check.accepts_json_text and blocks:
            structured = try_parse_json(blocks[0].text)
        if structured is None:
            return "the tool has an output schema, and the result has no structuredContent"
        problem = find_validation_error(schema, structured, check.draft)
        return problem and f"the result does not fit the tool's output schema ({problem})"

    def _filter_blocks(self, blocks: list[ContentBlock]) -> list[ContentBlock]:
        if self._profile.honours_audience and not all(block.is_for_model for block in blocks):
            self._record_change(
                "blocks-withheld", "honours_audience", "blocks that are meant for the user are withheld"
            )
            blocks = [block for block in blocks if block.is_for_model]
        if not self._profile.images and any(block.kind == "image" for block in blocks):
            self._record_change("blocks-withheld", "images", "the model does not get images", "text")
            blocks = [block for block in blocks if block.kind != "image"]
        if not self._profile.resource_links and any(block.kind == "link" for block in blocks):
            self._record_change("links-withheld", "resource_links", "the model does not get resource links", "text")
            blocks = [block for block in blocks if block.kind != "link"]
        return blocks

    def _select_content(self, blocks: list[ContentBlock], structured: Any) -> list[ContentBlock]:
        if structured is None:
            return blocks
        content_mode = self._profile.result_half
        duplicate_texts = _find_duplicate_texts(self._call)
        duplicate_flags = [block.text in duplicate_texts for block in blocks if block.kind == "text"]
        if content_mode == "text-first":
            content_mode = "text" if duplicate_flags else "both"
        if content_mode == "text":
            lost: LossScope | None = None if any(duplicate_flags) else "text"
            self._record_change(
                "structured-withheld", "result_half", "the model gets the text, and not structuredContent", lost
            )
        if content_mode == "text" or (content_mode == "both" and any(duplicate_flags)):
            return blocks
        if content_mode != "both":
            blocks = self._select_blocks_with_structured(blocks, duplicate_flags)
        return [*blocks, ContentBlock("text", _format_structured_content(self._call), is_for_model=True)]

    def _select_blocks_with_structured(
        self, blocks: list[ContentBlock], duplicate_flags: list[bool]
    ) -> list[ContentBlock]:
        if duplicate_flags:
            lost: LossScope | None = None if all(duplicate_flags) else "text"
            self._record_change(
                "text-withheld", "result_half", "the model gets structuredContent, and not the text", lost
            )
        non_text_blocks = [block for block in blocks if block.kind != "text"]
        if non_text_blocks and self._profile.result_half == "structured-alone":
            self._record_change(
                "blocks-withheld", "result_half", "structuredContent replaces images and resources too", "text"
            )
            return []
        return non_text_blocks

    def _rewrite_text(self, text: str) -> str:
        if self._profile.strips_controls and not text.isascii() and _INVISIBLE_CHAR_PATTERN.search(text):
            self._record_change("result-rewritten", "strips_controls", "invisible characters are removed")
            text = _INVISIBLE_CHAR_PATTERN.sub("", text)
        template = self._profile.result_template
        if template == "{text}":
            return text
        self._record_change("result-rewritten", "result_template", "the client wraps the result in its own template")
        return template.replace("{seconds}", f"{self._call.ms / 1000:.4f}").replace("{text}", text, 1)

    def _apply_size_limit(self, text: str, *, is_single_block: bool) -> str:
        limit = self._profile.result_limit and get_result_limit(self._tool, self._profile.result_limit)
        if (
            not limit
            or (limit.single_text_only and not is_single_block)
            or (size := measure_size(text, limit)) <= limit.size
        ):
            return text
        size_detail = f"the result has {size:,} {limit.unit}, over the limit of {limit.size:,}"
        if not limit.reader:
            self._record_change("result-cut", "result_limit", f"{size_detail}, so it is cut", "text")
            return truncate_result(text, limit)
        self._record_change(
            "result-spilled", "result_limit", f"{size_detail}, so the model must read it from a file", "text"
        )
        path = f"tool-results/{self._call.seq}.txt"
        self._presented.files[path] = text
        notice = f"The result is too large, and was saved to a file. Use {limit.reader} with the path {path}"
        return f"{notice}\n{truncate_result(text, limit)}".rstrip()
