"""Every field of a suite that names one of the server's tools."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hubbub.schemas.suite.suite import Suite

ReferenceKind = Literal["fixed-call", "expectation", "permission", "other"]


class ToolReference(NamedTuple):
    tool: str
    field: str
    """The field's path in the suite, such as `personas[0].goals[1].expect.never`."""
    kind: ReferenceKind


def iter_tool_references(suite: Suite) -> Iterator[ToolReference]:
    server = suite.server
    yield from (ToolReference(call.tool, "calls", "fixed-call") for call in suite.calls)
    yield from _iter_expectation_references(suite)
    for field in ("tools", "exclude_tools", "read_only", "writes", "probe_writes"):
        if isinstance(names := getattr(server, field), list):
            yield from (ToolReference(name, f"server.{field}", "permission") for name in names)
    for field in ("setup", "teardown"):
        yield from (ToolReference(call.tool, f"server.{field}", "other") for call in getattr(server, field))
        for persona_index, persona in enumerate(suite.personas):
            for goal_index, goal in enumerate(persona.goals):
                path = f"personas[{persona_index}].goals[{goal_index}].{field}"
                yield from (ToolReference(call.tool, path, "other") for call in getattr(goal, field))
    yield from (ToolReference(name, "overlay.tools", "other") for name in suite.overlay.tools)
    yield from (
        ToolReference(dismissal.tool, "dismiss", "other")
        for dismissal in suite.dismiss
        # A dismissal of the kind `untested` is how a suite declares a tool that the server does not list.
        if dismissal.tool and dismissal.kind != "untested"
    )


def _iter_expectation_references(suite: Suite) -> Iterator[ToolReference]:
    for index, prompt in enumerate(suite.prompts):
        yield from (ToolReference(call.tool, f"prompts[{index}].calls", "expectation") for call in prompt.calls)
    for persona_index, persona in enumerate(suite.personas):
        for goal_index, goal in enumerate(persona.goals):
            for field in ("calls", "never", "state") if goal.expect else ():
                path = f"personas[{persona_index}].goals[{goal_index}].expect.{field}"
                yield from (ToolReference(call.tool, path, "expectation") for call in getattr(goal.expect, field) or ())
