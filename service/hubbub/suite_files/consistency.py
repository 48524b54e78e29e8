"""Rules that relate the parts of a suite. A project stores those parts separately, so the models cannot check them."""

from collections import Counter
from collections.abc import Iterator

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.suite.checks import ResultMatch
from hubbub.schemas.suite.credentials import get_identity, get_identity_server
from hubbub.schemas.suite.identity_references import iter_identity_references
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.suite.tool_references import iter_tool_references
from hubbub.suite_files.masking import create_suite_masker
from hubbub.suite_files.problems import FieldPath, format_field_path


def validate_suite_consistency(suite: Suite) -> None:
    """Raises InvalidInputError for the first problem. Call it once the server's address is final."""
    for path, name in iter_identity_references(suite):
        try:
            get_identity_server(suite, name)
        except InvalidInputError as error:
            raise InvalidInputError(f"{format_field_path(path)}: {error}") from None
    _validate_other_servers(suite)
    if forbidden_texts := list(_iter_forbidden_texts(suite)):
        mask = create_suite_masker(suite)
        if any(mask(text) != text for text in forbidden_texts):
            raise InvalidInputError(
                "`never_says` or `never_returns` holds one of the suite's secrets; those are masked before any check "
                "reads a result, so the rule could never fail"
            )


def _validate_other_servers(suite: Suite) -> None:
    if not suite.other_servers:
        return
    for name, count in Counter(server.name for server in (suite.server, *suite.other_servers)).items():
        if count > 1:
            raise InvalidInputError(f"{count} servers are named {name!r}; give each of `other_servers` its own `name`")
    for server in suite.other_servers:
        if any(call.identity for call in (*server.setup, *server.teardown)):
            raise InvalidInputError(f"a call of {server.name} names an identity, which is only for the tested server")
    for tool, field, kind in iter_tool_references(suite):
        if (kind != "expectation" or field.endswith(".state")) and suite.find_other_server(tool):
            raise InvalidInputError(f"{field} cannot name {tool}, which is another server's tool")


def iter_unknown_identities(suite: Suite) -> Iterator[tuple[FieldPath, str]]:
    """Yields the path and the error message of each field that names an undefined identity."""
    for path, name in iter_identity_references(suite):
        try:
            get_identity(suite.identities, name)
        except InvalidInputError as error:
            yield path, str(error)


def _iter_forbidden_texts(suite: Suite) -> Iterator[str]:
    expectations = [goal.expect for persona in suite.personas for goal in persona.goals if goal.expect]
    for expect in expectations:
        yield from (*expect.never_says, *expect.never_returns)
    for call in (*suite.calls, *(call for expect in expectations for call in expect.state)):
        if isinstance(call.expect, ResultMatch):
            yield from call.expect.never_returns
