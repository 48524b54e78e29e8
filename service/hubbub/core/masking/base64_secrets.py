"""Masks a secret inside base64 text, in the standard or the URL-safe alphabet.

The secret's bytes become asterisks and all other bytes are kept, so a blob or an image still decodes.
"""

import re
import string
from functools import cached_property

from hubbub.core.masking.escapes import build_escape_pattern, get_anchor

BIT_OFFSETS = (0, 2, 4)
"""The positions within a base64 character at which a byte can begin."""

_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_SEXTETS = {char: f"{index:06b}" for index, char in enumerate(_ALPHABET)} | {"-": "111110", "_": "111111"}
_URL_SAFE = {"+": "-", "/": "_"}
_OPTIONAL_LINE_BREAK = r"(?:\r?\n|(?:\\{1,8}r)?\\{1,8}n)?"
_ANCHOR_WINDOW_CHARS = 32
"""Shorter than a wrapped line, so at most one line break falls inside the window."""


class Base64Secret:
    """The encoding of `secret` that begins `bit_offset` bits into a character.

    With `whole_word`, an occurrence whose decoded neighbour is a letter, a digit or `_` is not masked.
    """

    def __init__(self, secret: str, bit_offset: int, *, whole_word: bool) -> None:
        data = secret.encode(errors="surrogatepass")
        self._byte_count, self._bit_offset, self._whole_word = len(data), bit_offset, whole_word
        self._trailing_bit_count = -(bit_offset + 8 * len(data)) % 6
        # "." stands for a bit of a neighbouring byte.
        self._bits = "." * bit_offset + _to_bits(data) + "." * self._trailing_bit_count
        window = _encode_bits(self._bits[6:-6][-6 * _ANCHOR_WINDOW_CHARS :])
        middle = len(window) // 2
        self.anchors = (get_anchor(window[:middle]), get_anchor(window[middle:]))
        """Every occurrence contains one of these literally."""

    def mask_text(self, text: str) -> str:
        if any(anchor in text for anchor in self.anchors):
            return self._pattern.sub(self._replace_match, text)
        return text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        first, *inner, last = (_build_sextet_pattern(sextet) for sextet in _split_sextets(self._bits))
        return re.compile(_OPTIONAL_LINE_BREAK.join([f"(?P<first>{first})", *inner, f"(?P<last>{last})"]))

    def _replace_match(self, match: re.Match[str]) -> str:
        leading_bits = _decode_char(match["first"])[: self._bit_offset]
        trailing_bits = _decode_char(match["last"])[6 - self._trailing_bit_count :]
        if self._whole_word:
            start, end = match.span()
            previous_byte = (_decode_chars(match.string[max(start - 2, 0) : start]) + leading_bits)[-8:]
            next_byte = (trailing_bits + _decode_chars(match.string[end : end + 2]))[:8]
            if _is_word_byte(previous_byte) or _is_word_byte(next_byte):
                return match[0]
        return _encode_bits(leading_bits + _to_bits(b"*" * self._byte_count) + trailing_bits)


def _to_bits(data: bytes) -> str:
    return f"{int.from_bytes(data):0{8 * len(data)}b}"


def _split_sextets(bits: str) -> list[str]:
    return [bits[index : index + 6] for index in range(0, len(bits), 6)]


def _encode_bits(bits: str) -> str:
    return "".join(_ALPHABET[int(sextet, 2)] for sextet in _split_sextets(bits))


def _decode_chars(chars: str) -> str:
    return "".join(_SEXTETS.get(char, "") for char in chars)


def _decode_char(char: str) -> str:
    """The bits of one base64 character. `+` and `/` may be escaped."""
    return _SEXTETS.get(char) or _SEXTETS["+" if re.fullmatch(build_escape_pattern("+"), char) else "/"]


def _is_word_byte(bits: str) -> bool:
    return len(bits) == 8 and re.fullmatch(rb"\w", bytes([int(bits, 2)])) is not None


def _build_sextet_pattern(sextet: str) -> str:
    """A pattern for the characters whose bits match `sextet`."""
    chars = [c for c in _ALPHABET if re.fullmatch(sextet, _SEXTETS[c])] if "." in sextet else [_encode_bits(sextet)]
    patterns = (f"{_URL_SAFE[char]}|{build_escape_pattern(char)}" if char in _URL_SAFE else char for char in chars)
    return f"(?:{'|'.join(patterns)})"
