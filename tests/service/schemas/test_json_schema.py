import json
import re
from pathlib import Path

import jsonschema_rs
import yaml

from hubbub.suite_files.loader import parse_suite
from hubbub_cli.main import main

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"


def test_the_published_schema_is_current(capsys):
    assert main(["schema"]) == 0
    assert capsys.readouterr().out == (DOCS_DIRECTORY / "suite.schema.json").read_text(), (
        "run: hubbub schema docs/suite.schema.json"
    )


def test_the_schema_and_the_loader_accept_the_manuals_example():
    example = re.search(r"```yaml\n(.*?)```", (DOCS_DIRECTORY / "suite.md").read_text(), re.DOTALL)[1]
    validator = jsonschema_rs.validator_for(json.loads((DOCS_DIRECTORY / "suite.schema.json").read_text()))
    validator.validate(yaml.safe_load(example))
    assert not validator.is_valid(yaml.safe_load(example) | {"repeat": 2})
    assert parse_suite(example).personas
