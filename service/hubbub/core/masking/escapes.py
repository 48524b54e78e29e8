"""Patterns for a character as JSON, URLs and HTML escape it."""

import re
from functools import lru_cache
from html.entities import html5

_JSON_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}


def get_anchor(text: str) -> str:
    """The longest run of ASCII letters and digits in `text`. Escaping leaves it unchanged."""
    return max(re.split(r"[^A-Za-z0-9]", text), key=len)


@lru_cache(1024)
def build_escape_pattern(char: str) -> str:
    """A pattern for `char`, literal or escaped. `char` is one character, or a run of backslashes."""
    if char.startswith("\\"):
        # A run of backslashes is matched as one unit, or the number of alternatives would grow exponentially.
        html_reference = _build_html_pattern("\\")
        return rf"(?i:\\|(?<=\\)u005c|%(?:25)?5c|{html_reference}){{{len(char)},{8 * len(char)}}}"
    backslashes = r"\\{1,8}"
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    unicode_escape = "".join(f"{backslashes}u{unit}" for unit in units)
    url_encoded = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode(errors="surrogatepass"))
    alternatives = [f"(?i:{_build_html_pattern(char)}|{unicode_escape}|{url_encoded})", re.escape(char)]
    if char in "\"'/" or char in _JSON_ESCAPES:
        alternatives.insert(1, backslashes + re.escape(_JSON_ESCAPES.get(char, char)))
    if char == " ":
        alternatives.append(r"\+")
    return f"(?:{'|'.join(alternatives)})"


def _build_html_pattern(char: str) -> str:
    """Named, decimal and hexadecimal references. Their `&` may itself be escaped, for HTML or for JSON."""
    names = sorted({name.lower() for name, value in html5.items() if value == char and name.endswith(";")})
    references = "|".join([*names, f"#0{{0,6}}{ord(char)};", f"#x0{{0,6}}{ord(char):x};"])
    return rf"(?:&|\\{{1,8}}u0026)(?:amp;)?(?:{references})"
