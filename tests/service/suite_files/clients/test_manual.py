"""The tables in docs/clients.md are generated from the profiles. Run this file to regenerate them."""

import re
from pathlib import Path
from typing import get_args

import yaml

from hubbub.reports.client_tables import LEGEND, build_comparison_tables
from hubbub.schemas.clients.facts import GRADE_DESCRIPTIONS
from hubbub.schemas.clients.fields import ProfileModel
from hubbub.schemas.clients.profile import ClientBehaviour
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import load_profiles, select_profiles
from hubbub_workers.emulation.rules import CHANGE_RULES

PAGE_PATH = Path(__file__).parents[4] / "docs" / "clients.md"


def format_table(header, *rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def describe_type(annotation):
    """The choices or the parts of a key's value."""
    if isinstance(annotation, str):
        return [f"`{annotation}`"]
    if isinstance(annotation, type) and issubclass(annotation, ProfileModel):
        return [f"`{{{', '.join(annotation.model_fields)}}}`"]
    return [description for argument in get_args(annotation) for description in describe_type(argument)]


def build_sections():
    tables = (
        f"### {title}\n\n{format_table(*rows)}"
        for title, rows in build_comparison_tables(load_profiles().values()).items()
    )
    keys = (
        [f"`{key}`", field.description, ", ".join(describe_type(field.annotation))]
        for key, field in ClientBehaviour.model_fields.items()
    )
    return {
        "comparison": "\n\n".join([LEGEND, *tables]).replace("*", r"\*").replace("__", r"\_\_"),
        "grades": format_table(
            ["Grade", "Rests on"], *([f"`{grade}`", description] for grade, description in GRADE_DESCRIPTIONS.items())
        ),
        "rules": format_table(
            ["Rule", "What happened"], *([f"`{rule}`", description] for rule, description in CHANGE_RULES.items())
        ),
        "keys": format_table(["Key", "Meaning", "Choices or parts"], *keys),
    }


def render_page():
    generated_sections = build_sections()
    pattern = r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda match: f"{match[1]}{generated_sections[match[2]]}\n{match[3]}", PAGE_PATH.read_text())


def test_the_tables_are_current():
    assert PAGE_PATH.read_text() == render_page(), "run: python tests/service/suite_files/clients/test_manual.py"


def test_the_example_suite_works():
    suite = Suite(**yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", PAGE_PATH.read_text())[1]))
    assert list(select_profiles(suite)) == ["our-agent", "cursor"]


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
