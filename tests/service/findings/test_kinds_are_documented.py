import re
from pathlib import Path

from hubbub.schemas.finding_kinds import ALL_KINDS, NOTE_KINDS


def test_each_kind_has_a_row_in_the_docs():
    page = (Path(__file__).parents[3] / "docs/findings.md").read_text()
    section = page.partition("\n## Kinds\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)
    assert [*rows, *NOTE_KINDS] == list(ALL_KINDS)
