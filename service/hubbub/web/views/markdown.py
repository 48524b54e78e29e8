"""Renders an assistant's Markdown. It is untrusted, so raw HTML and images are disabled and links must be absolute."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup


class _SafeMarkdownParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _create_attribute_rule(**attributes: str) -> Any:
    def render_with_attributes(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> Any:
        tokens[index].attrs.update(attributes)
        return renderer.renderToken(tokens, index, options, env)

    return render_with_attributes


def _render_without_style(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> Any:
    """Replace the style attribute, which the Content Security Policy forbids, with `align`."""
    if alignment := tokens[index].attrs.pop("style", None):
        tokens[index].attrs["align"] = str(alignment).removeprefix("text-align:")
    return renderer.renderToken(tokens, index, options, env)


@cache
def _get_parser(links: bool) -> MarkdownIt:
    parser = _SafeMarkdownParser("js-default", {"html": False, "breaks": True, "maxNesting": 20})
    parser.disable(["image"] if links else ["image", "link", "autolink", "reference"])
    parser.add_render_rule("link_open", _create_attribute_rule(target="_blank", rel="noopener noreferrer nofollow"))
    parser.add_render_rule("table_open", _create_attribute_rule(tabindex="0"))
    parser.add_render_rule("th_open", _render_without_style)
    parser.add_render_rule("td_open", _render_without_style)
    return parser


def render_markdown(text: str, *, links: bool = True) -> Markup:
    """Render `text` as HTML. With `links=False`, link syntax stays literal text, so that its URL is visible."""
    return Markup(_get_parser(links).render(text))
