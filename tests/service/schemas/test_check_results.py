import json
from pathlib import Path

import pytest

from hubbub.schemas.check_results import CheckResult

RELEASE_REPORT = Path(__file__).parents[2] / "releases/0.1.0/sqlite/report.json"


def test_a_result_of_release_0_1_0_serializes_unchanged():
    stored = json.loads(RELEASE_REPORT.read_text())["checked"]
    assert json.dumps(CheckResult.model_validate(stored).model_dump()) == json.dumps(stored)


@pytest.mark.parametrize(("skipped", "expected"), [(None, {"delete"}), ([], set())])
def test_uncalled_tools_count_as_skipped_only_if_the_result_has_no_skipped_list(skipped, expected):
    result = CheckResult(tools=[{"name": "find"}, {"name": "delete"}], called=["find"], skipped=skipped)
    assert result.skipped_tool_names == expected
