"""The Jinja environment for pages and exported reports."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hubbub.findings import actions, descriptions
from hubbub.schemas import finding_kinds
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.runs import RunKind
from hubbub.web.views import chart_geometry, diffs, filters
from hubbub.web.views.assets import get_asset_url
from hubbub.web.views.markdown import render_markdown
from hubbub.web.views.timeline import build_timeline_entry


def render_template(template: str, /, **variables: Any) -> str:
    return _get_environment().get_template(template).render(variables)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hubbub.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update({function.__name__: function for function in filters.TEMPLATE_FILTERS})
    environment.globals.update(
        get_asset_url=get_asset_url,
        ConversationKind=ConversationKind,
        RunKind=RunKind,
        chart_geometry=chart_geometry,
        conversation_kinds=finding_kinds.CONVERSATION_KINDS,
        finding_actions=actions,
        diffs=diffs,
        build_timeline_entry=build_timeline_entry,
        render_markdown=render_markdown,
        descriptions=descriptions,
        description_kinds=finding_kinds.DESCRIPTION_KINDS,
        zip=lambda *columns: list(zip(*columns, strict=True)),
    )
    for name in ("icons", "ui", "forms", "charts"):
        environment.globals[name] = _MacroNamespace(environment, f"macros/{name}.html")
    return environment


class _MacroNamespace:
    """Exposes a macro file as a global, so that templates need not import it. The file is loaded on first use."""

    def __init__(self, environment: Environment, template: str) -> None:
        self._environment, self._template = environment, template

    def __getattr__(self, name: str) -> Any:
        macro = getattr(self._environment.get_template(self._template).module, name)
        setattr(self, name, macro)
        return macro
