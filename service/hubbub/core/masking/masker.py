"""Masking of known secrets in arbitrary text."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from hubbub.core.json_codec import decode_lenient_json, format_json
from hubbub.core.masking.base64_secrets import BIT_OFFSETS, Base64Secret
from hubbub.core.masking.escapes import build_escape_pattern, get_anchor

MASK = "***"

# Searching results for these would corrupt ordinary text and protect nothing.
_MIN_SECRET_CHARS = 5
_COMMON_PASSWORDS = frozenset(
    {"admin", "default", "dummy", "example", "mysql", "password", "postgres", "secret", "token"}
)
_JSON_TOKEN_PATTERN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*')


class SecretMasker:
    """Replaces secrets, also where they are JSON-escaped, URL-encoded, HTML-escaped or in base64. JSON stays valid."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        secrets = list(secrets)
        # Logs are masked line by line, so each line of a multi-line secret is also masked on its own.
        lines = [line for secret in secrets if "\n" in secret for line in secret.splitlines() if len(line) >= 16]
        candidates = {text for secret in (*secrets, *lines) if len(text := secret.strip()) >= _MIN_SECRET_CHARS}
        longest_first = sorted(
            (s for s in candidates if s.lower() not in _COMMON_PASSWORDS), key=lambda s: (-len(s), s)
        )
        self._base64_secrets = [
            Base64Secret(variant, bit_offset, whole_word=_is_short_word(secret))
            for secret in longest_first
            for variant in dict.fromkeys(
                (secret, format_json(secret, ascii_only=True)[1:-1], quote(secret, "", errors="replace"))
            )
            for bit_offset in BIT_OFFSETS
        ]
        # A text that contains no anchor contains no secret, so most texts are never searched by a pattern.
        self._required_substrings = set(map(get_anchor, longest_first))
        self._required_substrings.update(anchor for encoded in self._base64_secrets for anchor in encoded.anchors)
        self._pattern = re.compile("|".join(map(_build_secret_pattern, longest_first)))

    def __call__(self, text: str) -> str:
        for anchor in self._required_substrings:
            if anchor in text:
                return (
                    _JSON_TOKEN_PATTERN.sub(self._mask_json_token, text)
                    if _is_json(text)
                    else self._mask_plain_text(text)
                )
        return text

    def _mask_plain_text(self, text: str) -> str:
        text = self._pattern.sub(MASK, text)
        for encoded in self._base64_secrets:
            text = encoded.mask_text(text)
        return text

    def _mask_json_token(self, match: re.Match[str]) -> str:
        token = match[0]
        if not any(anchor in token for anchor in self._required_substrings):
            return token
        value = decode_lenient_json(token) if token.startswith('"') else token
        masked = self(value)
        return token if masked == value else format_json(masked, ascii_only=True)


def _build_secret_pattern(secret: str) -> str:
    pattern = re.sub(r"\\+|[^A-Za-z0-9]", lambda match: build_escape_pattern(match[0]), secret)
    if _is_short_word(secret):
        return rf"(?:(?<!\w)|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}})){pattern}(?!\w)"
    return pattern


def _is_short_word(secret: str) -> bool:
    """Whether `secret` is a short word or number, which can also occur by chance inside names and ids."""
    return len(secret) < 12 and (secret.isalpha() or secret.isdigit())


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        decode_lenient_json(text, parse_int=str)
    except ValueError, RecursionError:
        return False
    return True
