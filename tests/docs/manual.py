"""Extracts code examples from the manual's Markdown pages."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
_HUBBUB_COMMAND = re.compile(r"^(?:\w+=\S+ )*(hubbub .*?)(?: +#.*)?$", re.MULTILINE)


@cache
def parse_page(page):
    """Returns the block-level tokens of `page`, a path relative to the repository root."""
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def get_inline_tokens(page, *token_types):
    return [token for block in parse_page(page) for token in block.children or () if token.type in token_types]


def get_code_spans(page):
    return [token.content for token in get_inline_tokens(page, "code_inline")]


def get_code_blocks(page, language):
    return [token.content for token in parse_page(page) if token.type == "fence" and token.info == language]


def get_hubbub_commands(page):
    """Returns the `hubbub` command lines in the shell blocks of `page`, without comments or variable assignments."""
    script = "".join(get_code_blocks(page, "sh")).replace("\\\n", "")
    return _HUBBUB_COMMAND.findall(script)
