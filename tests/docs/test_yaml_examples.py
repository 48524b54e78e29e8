"""Every YAML example in the manual is a valid suite, suite fragment or workflow step."""

import json
import re

import jsonschema_rs
import pytest
import yaml

from hubbub.suite_files.loader import load_suite
from tests.docs.manual import PAGES, ROOT, get_code_blocks

REQUIRED_KEYS = {"project": "shop", "server": {"url": "https://shop.invalid/mcp"}}
EXAMPLES = {
    f"{page}:{number}": text for page in PAGES for number, text in enumerate(get_code_blocks(page, "yaml"), start=1)
}
WORKFLOW_EXAMPLES = {name: text for name, text in EXAMPLES.items() if text.startswith("- uses:")}
SUITE_EXAMPLES = {name: text for name, text in EXAMPLES.items() if name not in WORKFLOW_EXAMPLES}


@pytest.mark.parametrize("name", SUITE_EXAMPLES)
def test_suite_example_passes_the_loader_and_the_published_schema(name, tmp_path):
    text = SUITE_EXAMPLES[name]
    example_keys = yaml.safe_load(text).keys()
    text += "".join(f"{key}: {json.dumps(value)}\n" for key, value in REQUIRED_KEYS.items() if key not in example_keys)
    (tmp_path / "hubbub.yaml").write_text(text)
    variables = dict.fromkeys(re.findall(r"\$\{(\w+)", text), "example-value")

    suite = load_suite(tmp_path / "hubbub.yaml", env=variables)

    assert example_keys <= suite.model_fields_set
    jsonschema_rs.validate(json.loads((ROOT / "docs/suite.schema.json").read_text()), yaml.safe_load(text))


def test_workflow_examples_use_only_declared_action_inputs():
    declared_inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    used_inputs = {key for text in WORKFLOW_EXAMPLES.values() for step in yaml.safe_load(text) for key in step["with"]}
    assert used_inputs
    assert used_inputs <= declared_inputs.keys()
