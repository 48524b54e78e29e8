"""The result of a run's check, as stored with the run and published under `checked` in the JSON report."""

from typing import Annotated

from pydantic import BaseModel, Field

from hubbub import Json

_OptionalNames = Annotated[list[str] | None, Field(exclude_if=lambda names: names is None)]
"""None, and absent from the JSON, in results that release 0.1.0 stored."""


class FixedCallResult(BaseModel):
    index: int
    """The call's index in the suite's `calls`."""
    problem: str | None
    """How the result differed from the call's `expect`, or None if it matched."""


class FeatureCoverage(BaseModel):
    listed_count: int
    read_count: int
    """The listed items that the check requested successfully."""


class CheckResult(BaseModel):
    server: Json | None = None
    """The `serverInfo` of the handshake, or None if the handshake failed."""
    instructions: str | None = None
    tools: list[Json]
    """The definitions of the tools that the suite enables. Their names are unique."""
    called: list[str]
    """The names of the tools that answered a call."""
    untested: dict[str, str] = {}
    """Why no call succeeded, by tool name."""
    calls: list[FixedCallResult] = []
    """The results of the fixed calls that were made."""
    apps: dict[str, str] = {}
    """A hash of each app's HTML, by URI."""
    listed: _OptionalNames = None
    """The names of all tools that the server listed to any client."""
    skipped: _OptionalNames = None
    """The names of the tools that probes were not permitted to call."""
    capabilities: _OptionalNames = None
    """The names of the capabilities that the server declared."""
    features: Annotated[dict[str, FeatureCoverage], Field(exclude_if=lambda features: not features)] = {}
    """The coverage of `resources`, `templates` and `prompts`, for each one that the check listed."""

    @property
    def tools_by_name(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self.tools}

    @property
    def listed_tool_names(self) -> set[str]:
        """All tools that the server listed, including those that the suite excludes."""
        return {*(self.listed or ()), *self.tools_by_name}

    @property
    def succeeded_tool_names(self) -> set[str]:
        return set(self.called).difference(self.untested)

    @property
    def skipped_tool_names(self) -> set[str]:
        """`skipped`, or the tools that were not called if the result has no `skipped`."""
        return set(self.tools_by_name).difference(self.called) if self.skipped is None else set(self.skipped)
