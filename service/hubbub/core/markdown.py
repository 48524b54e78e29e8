"""Embeds untrusted text in Markdown."""

import re

from hubbub.core.text import sanitize_for_display


def format_code_block(text: str) -> str:
    """Returns `text` in a fenced code block. The fence is longer than any run of backticks in `text`."""
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
    return f"{fence}text\n{sanitize_for_display(text)}\n{fence}"
