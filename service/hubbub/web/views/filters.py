"""Jinja filters that format values for display."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from hubbub.core.clock import get_utc_now
from hubbub.core.json_codec import decode_json, format_json
from hubbub.core.text import format_count, format_excerpt, remove_cli_hints
from hubbub.suite_files.clients.registry import load_native_profiles, load_profiles

EMPTY_PLACEHOLDER = "–"
_ESCAPED_KEY_PATTERN = re.compile(r"^( *)(&#34;.*?(?<!\\)&#34;): ", re.MULTILINE)
_CODE_SPAN_PATTERN = re.compile(r"`([^`\n]+)`")


def format_number(value: float) -> str:
    return f"{value:,.0f}"


def format_compact_number(value: float) -> str:
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if value >= size:
            return f"{value / size:,.1f}".removesuffix(".0") + unit
    return format_number(value)


def format_percent(share: float | None) -> str:
    """Format a proportion. Rounding never yields 100% or 0% for a value that is not exactly so."""
    if share is None:
        return EMPTY_PLACEHOLDER
    return f"{share:.0%}" if share < 1e-9 or share > 1 - 1e-9 else f"{min(max(share, 0.01), 0.99):.0%}"


def format_decimal(value: float | None) -> str:
    return EMPTY_PLACEHOLDER if value is None else f"{value:.1f}"


def format_duration(ms: float | None) -> str:
    if ms is None:
        return EMPTY_PLACEHOLDER
    if ms < 999.5:
        return "<1 ms" if 0 < ms < 1 else f"{ms:.0f} ms"
    return f"{ms / 1000:.1f} s" if ms < 120_000 else f"{ms / 60_000:,.0f} min"


def format_bytes(byte_count: float) -> str:
    if byte_count < 1000:
        return f"{byte_count:.0f} B"
    return f"{byte_count / 1e3:.1f} kB" if byte_count < 1e6 else f"{byte_count / 1e6:.1f} MB"


def format_usd(usd: float | None) -> str:
    if usd is None:
        return EMPTY_PLACEHOLDER
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.day} {timestamp:%b %Y, %H:%M} UTC"


def format_relative_time(timestamp: datetime) -> str:
    minutes = int((get_utc_now() - timestamp).total_seconds() // 60)
    if not -1 <= minutes < 7 * 24 * 60:
        return f"{timestamp.day} {timestamp:%b %Y}"
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    return f"{minutes // 60} h ago" if minutes < 24 * 60 else f"{format_count(minutes // (24 * 60), 'day')} ago"


def format_label(name: str) -> str:
    return name.replace("-", " ").replace("_", " ").capitalize()


def format_sentence(text: str) -> str:
    """Capitalise `text` and end it with a full stop. A leading identifier such as get_order keeps its case."""
    first_character = text[:1].upper() if re.match(r"[a-z]+[ ,]", text) else text[:1]
    return first_character + text[1:] + ("." if text and text[-1] not in ".?!:" else "")


def format_list(items: Iterable[str], max_items: int = 3) -> str:
    """Join `items` with commas and "and". More than `max_items` + 1 are abbreviated with a count."""
    names = list(items)
    if len(names) > max_items + 1:
        names[max_items:] = [f"{len(names) - max_items} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_initials(name: str) -> str:
    return "".join(word[0] for word in re.findall(r"\w+", name)[:2]).upper()


def format_client(name: str) -> str:
    profile = load_profiles().get(name) or load_native_profiles().get(name)
    return profile.title if profile else name


def format_clients(names: Sequence[str]) -> str:
    return ", ".join(map(format_client, names)) if len(names) < 3 else f"{len(names)} clients"


def truncate_text(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else f"{text[:max_chars]}\n… and {len(text) - max_chars:,} more characters"


def render_code_spans(text: str) -> Markup:
    """Escape `text`, render its backtick spans as code elements, and omit its hints for the CLI."""
    return Markup(_CODE_SPAN_PATTERN.sub(r"<code>\1</code>", remove_cli_hints(str(escape(text)))))


def format_compact_json(value: Any) -> str:
    return format_json(value, compact=True)


def format_pretty_json(value: Any) -> str:
    """Format `value` as JSON, indented unless it is short. A string is reformatted if it is JSON, and otherwise
    returned unchanged.
    """
    try:
        parsed = decode_json(value) if isinstance(value, str) else value
        compact_json = format_compact_json(parsed)
        return compact_json if len(compact_json) <= 60 else format_json(parsed, indent=2)
    except ValueError:
        return str(value)


def highlight_json_keys(text: str) -> Markup:
    return Markup(_ESCAPED_KEY_PATTERN.sub(r'\1<span class="key">\2</span>: ', str(escape(text))))


TEMPLATE_FILTERS = (
    format_bytes,
    format_client,
    format_clients,
    format_compact_json,
    format_compact_number,
    format_count,
    format_decimal,
    format_duration,
    format_excerpt,
    format_initials,
    format_label,
    format_list,
    format_number,
    format_percent,
    format_pretty_json,
    format_relative_time,
    format_sentence,
    format_timestamp,
    format_usd,
    highlight_json_keys,
    render_code_spans,
    truncate_text,
)
