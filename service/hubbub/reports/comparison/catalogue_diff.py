"""Compares the server catalogues of two checks."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.check_results import CheckResult


class CatalogueChange(BaseModel):
    subject: Literal["tool", "app", "instructions"]
    name: str
    """A tool's name, or an app's URI."""
    change: Literal["added", "removed", "changed"]
    part: str = ""
    """The field of a tool that changed, such as `description` or `inputSchema`."""
    before: str = ""
    after: str = ""

    @property
    def summary(self) -> str:
        if self.subject == "app":
            return f"The HTML of `{self.name}` changed under the same URI. Clients cache it, so give it a new one"
        if self.subject == "instructions":
            return "The instructions changed"
        return f"The {self.part} of `{self.name}` changed" if self.part else f"`{self.name}` was {self.change}"


def diff_catalogues(before: CheckResult, after: CheckResult) -> Iterator[CatalogueChange]:
    old, new = before.tools_by_name, after.tools_by_name
    for name in {**old, **new}:
        if name in old and name in new:
            yield from _diff_tool(name, old[name], new[name])
        else:
            yield CatalogueChange(subject="tool", name=name, change="added" if name in new else "removed")
    old_text, new_text = _format_value(before.instructions), _format_value(after.instructions)
    if old_text != new_text:
        yield CatalogueChange(subject="instructions", name="", change="changed", before=old_text, after=new_text)
    # An app that only one check opened may have existed in both. A new URI appears as a change to `_meta`.
    for uri, digest in before.apps.items():
        if after.apps.get(uri, digest) != digest:
            yield CatalogueChange(subject="app", name=uri, change="changed")


def _diff_tool(name: str, old: Json, new: Json) -> Iterator[CatalogueChange]:
    for part in {**old, **new}:
        old_text, new_text = _format_value(old.get(part)), _format_value(new.get(part))
        if old_text != new_text:
            yield CatalogueChange(
                subject="tool", name=name, change="changed", part=part, before=old_text, after=new_text
            )


def _format_value(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return format_json(value, indent=2, sort_keys=True)
