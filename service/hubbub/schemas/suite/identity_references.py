"""Every field of a suite that names an identity."""

from collections.abc import Iterator

from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.suite import Suite


def iter_identity_references(suite: Suite) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yields the path of each field that is set, and the name in it."""
    server = suite.server
    call_lists: list[tuple[tuple[str | int, ...], list[FixedCall]]] = [
        (("calls",), suite.calls),
        (("server", "setup"), server.setup),
        (("server", "teardown"), server.teardown),
    ]
    if server.identity:
        yield ("server", "identity"), server.identity
    for persona_index, persona in enumerate(suite.personas):
        if persona.identity:
            yield ("personas", persona_index, "identity"), persona.identity
        call_lists += [
            (("personas", persona_index, "goals", index, "expect", "state"), goal.expect.state)
            for index, goal in enumerate(persona.goals)
            if goal.expect
        ]
        call_lists += [
            (("personas", persona_index, "goals", index, field), getattr(goal, field))
            for index, goal in enumerate(persona.goals)
            for field in ("setup", "teardown")
        ]
    for path, calls in call_lists:
        yield from (((*path, index, "identity"), call.identity) for index, call in enumerate(calls) if call.identity)
