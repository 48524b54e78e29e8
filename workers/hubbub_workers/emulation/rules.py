"""The rules that a ClientChange can name, and the matching of model families."""

import re
from collections.abc import Iterable
from typing import Literal

from hubbub.schemas.events import ClientChange

LossScope = Literal["text", "call", "tool", "server", "chat"]

SHARED_CHANGE_RULES = {
    "shared-name": "A tool got the same name as a tool of another server.",
    "shared-tool-cap": "With the other servers' tools, there were more than the client takes.",
    "shared-deferral": "Because of the other servers' tools, the model must search for a tool to get its definition.",
}
CHANGE_RULES = {
    **SHARED_CHANGE_RULES,
    "overlay": "The suite's wording replaced the server's.",
    "allowlist": "The suite's `tools` or `exclude_tools` left tools out.",
    "app-only": "A tool that is meant for apps alone was hidden.",
    "tool-malformed": "A tool had no name or no input schema.",
    "pages-unread": "The client read only the first page of tools.",
    "noise-disconnected": "The client dropped the server, which wrote text that is not JSON-RPC to standard output.",
    "tool-dropped": "A native client did not offer a tool, and its profile does not say why.",
    "server-dropped": "A native client offered none of the tools, and its profile does not say why.",
    "tool-cap": "There were more tools than the client takes.",
    "tool-deferred": "The model must search for a tool to get its definition.",
    "name-rewritten": "The client changed a name beyond adding its prefix.",
    "name-for-provider": "Hubbub changed a name so that the assistant's provider takes it. Never a finding.",
    "name-clash": "Two tools got the same name.",
    "name-rejected": "The client refused a name.",
    "schema-rewritten": "The client changed an input schema.",
    "schema-trimmed": "The client removed descriptions or structure from an input schema.",
    "schema-rejected": "The client refused an input schema.",
    "description-cut": "A tool's description was cut.",
    "instructions-cut": "The server's instructions were cut.",
    "instructions-dropped": "The model did not get the server's instructions.",
    "arguments-coerced": "The client converted arguments to the types in the schema.",
    "arguments-rejected": "The client refused the model's arguments.",
    "text-withheld": "The model got structuredContent in place of the text.",
    "structured-withheld": "The model did not get structuredContent.",
    "blocks-withheld": "The model did not get images, resources, or blocks meant for the user.",
    "links-withheld": "The model did not get resource links.",
    "result-rewritten": "The client wrapped or cleaned a result.",
    "result-cut": "A large result was cut.",
    "result-spilled": "A large result went to a file that the model can read.",
    "output-rejected": "The client refused a result that does not fit the tool's output schema.",
}


def build_change(
    rule: str, detail: str, *, tool: str | None = None, lost: LossScope | None = None, grade: str | None = None
) -> ClientChange:
    assert rule in CHANGE_RULES, rule
    return ClientChange(rule=rule, detail=detail, tool=tool, lost=lost, grade=grade)


def is_in_model_family(model: str | None, families: Iterable[str]) -> bool:
    """Whether a part of the model's name begins with one of the families. Dots and dashes count alike."""
    name = (model or "").lower().replace(".", "-")
    return any(re.search(rf"\b{re.escape(family.lower().replace('.', '-'))}", name) for family in families)
