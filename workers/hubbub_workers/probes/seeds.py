"""The sources of arguments for tools that no generated call reaches."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent


@dataclass(frozen=True)
class UnreachedTool:
    definition: Json
    failed_calls: list[ToolCallEvent]
    """One call for each distinct error."""


@dataclass(frozen=True)
class SeedSources:
    """Each function returns lists of arguments by tool name. The prober validates them and applies the write guard."""

    load_earlier_calls: Callable[[list[str]], Awaitable[dict[str, list[Json]]]] | None = None
    """Takes tool names."""
    draft_calls: Callable[[list[UnreachedTool], dict[str, list[Any]]], Awaitable[dict[str, list[Json]]]] | None = None
    """Takes the tools, and sample values from the results of reads."""
