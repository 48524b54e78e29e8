"""Construction of regular expressions."""

import re


def compile_alternatives(*patterns: str) -> re.Pattern[str]:
    """Compiles a case-insensitive pattern that matches any of `patterns`."""
    return re.compile("|".join(patterns), re.IGNORECASE)
