"""The replay and the resolution of a finding that an experiment confirmed."""

import sys

from hubbub.schemas.suite.server import Server
from tests.servers import plant_list


def test_finding_is_gone_only_if_its_experiment_refutes_it(run_suite, cli):
    def run_check(behaviour):
        return run_suite(Server(command=[sys.executable, plant_list.__file__, behaviour]), "check").report.findings

    finding = next(finding for finding in run_check("ignored-filter") if finding.kind == "argument-ignored")
    assert cli("replay", finding.id).status == 1
    for behaviour, replay_status, is_resolved in (("empty", 3, False), ("sound", 0, True)):
        run_check(behaviour)
        assert cli("replay", finding.id).status == replay_status
        assert ("· resolved" in cli("show", finding.id).out) == is_resolved
