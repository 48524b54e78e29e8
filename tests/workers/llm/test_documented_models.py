"""The models named in docs, examples and messages are current in the pinned litellm's catalogue."""

import re
from pathlib import Path

from hubbub_workers.llm.litellm_loader import load_litellm

ROOT = Path(__file__).parents[3]
SOURCE_PATTERNS = ("README.md", ".env.example", "*.yml", "*.yaml")
SOURCE_DIRECTORIES = ("cli", "deploy", "docs", "examples", "service", "workers")
MODEL_NAME = re.compile(r"(?<![\w/-])(openai|anthropic|gemini)/(?:responses/)?((?:gpt|o\d|claude|gemini)[\w.-]*\w)")


def find_documented_models():
    paths = [path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)]
    for directory in SOURCE_DIRECTORIES:
        paths += [path for path in (ROOT / directory).rglob("*") if path.suffix in (".md", ".py", ".yaml", ".html")]
    return {match for path in paths for match in MODEL_NAME.findall(path.read_text())}


def test_no_documented_model_has_a_deprecation_date():
    """A future date fails too, so the result changes only with the litellm pin and never with the clock."""
    catalogue = load_litellm().model_cost
    models = find_documented_models()
    assert {provider for provider, _ in models} == {"openai", "anthropic", "gemini"}
    rows = {model: catalogue.get(f"{provider}/{model}") or catalogue[model] for provider, model in models}
    assert {model: row["deprecation_date"] for model, row in rows.items() if row.get("deprecation_date")} == {}
