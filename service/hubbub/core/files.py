"""Reading of user-supplied files."""

import os
import re
from pathlib import Path

from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.core.json_codec import detect_encoding


def read_binary_file(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError as error:
        raise NotFoundError(f"{path}: no such file") from error
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    if len(data) > max_bytes:
        raise InvalidInputError(f"{path}: larger than the limit of {max_bytes // 2**20} MB")
    return data


def read_text_file(path: Path, max_bytes: int) -> str:
    """Reads a UTF-8, UTF-16 or UTF-32 file of at most `max_bytes`, and applies `normalize_source_text`."""
    data = read_binary_file(path, max_bytes)
    try:
        return normalize_source_text(data.decode(detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from error


def resolve_path(base_directory: Path, raw_path: str) -> Path:
    """Returns the normalized path of `raw_path`, with `~` expanded, relative to `base_directory`."""
    return Path(os.path.normpath(base_directory / os.path.expanduser(raw_path)))  # noqa: PTH111 (Path's raises on ~nobody)


def normalize_source_text(text: str) -> str:
    """Normalizes line endings, and strips a byte order mark and an enclosing Markdown code fence.

    The fence is often copied with a snippet from a README or a chat.
    """
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (fence := re.match(r"(\s*)```\w*", text)) and text[fence.end() :].rstrip().endswith("\n```"):
        return fence[1] + text[fence.end() :].rstrip().removesuffix("```")
    return text
