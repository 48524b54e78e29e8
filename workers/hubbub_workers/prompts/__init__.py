"""Loads the prompt templates in this directory."""

import hashlib
import tomllib
from datetime import date
from functools import cache
from pathlib import Path

CURRENT_DATE_PREFIX = "Today's date is "
_PROMPT_DIRECTORY = Path(__file__).parent


def render_prompt(name: str, /, **values: object) -> str:
    """Return the template `name`.md with each {field} replaced from `values`. Braces in a value are literal."""
    return _load_template(name).format_map(values)


def format_current_date() -> str:
    """Return the sentence that gives a model the local date. Every prompt that has today's date takes it from here."""
    return f"{CURRENT_DATE_PREFIX}{date.today().isoformat()}."


@cache
def load_behaviours() -> dict[str, str]:
    """Return the instruction for each behaviour name."""
    return tomllib.loads((_PROMPT_DIRECTORY / "behaviours.toml").read_text(encoding="utf-8"))


@cache
def compute_prompts_hash() -> str:
    """Hash all prompt files. Runs with different hashes used different prompts."""
    files = sorted(path for path in _PROMPT_DIRECTORY.iterdir() if path.suffix in (".md", ".toml"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()[:16]


@cache
def _load_template(name: str) -> str:
    return (_PROMPT_DIRECTORY / f"{name}.md").read_text(encoding="utf-8").strip()
