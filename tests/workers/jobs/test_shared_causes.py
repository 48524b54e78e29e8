"""One fault in several tools of a real server, from the check to its reports and its replay."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

SERVER_PATH = Path(__file__).parents[2] / "servers" / "greenhouse.py"


def test_it_is_one_finding_in_every_report_and_replays_each_tool(cli, tmp_path):
    def write_suite(*faulty_tools):
        server = {"name": "greenhouse", "command": [sys.executable, str(SERVER_PATH), *faulty_tools]}
        (tmp_path / "hubbub.yaml").write_text(
            json.dumps({"project": "greenhouse", "server": server, "clients": ["spec"]})
        )
        return tmp_path / "hubbub.yaml"

    paths = {name: tmp_path / f"report.{name}" for name in ("json", "junit", "markdown", "html")}
    flags = [part for name, path in paths.items() for part in (f"--{name}", path)]
    assert cli("check", write_suite("getHumidity", "getSoilType"), *flags).status == 1
    [finding] = json.loads(paths["json"].read_text())["findings"]
    assert (finding["kind"], finding["tool"], finding["tools"]) == (
        "internal-leak",
        None,
        ["getHumidity", "getSoilType"],
    )
    [failure] = ElementTree.parse(paths["junit"]).findall(".//failure")
    assert "Tools: getHumidity, getSoilType" in failure.text
    assert "Tools: `getHumidity, getSoilType`" in paths["markdown"].read_text()
    assert "<code>getSoilType</code>" in paths["html"].read_text()
    assert cli("replay", finding["id"], write_suite("getSoilType")).status == 1
    assert cli("replay", finding["id"], write_suite()).status == 0
