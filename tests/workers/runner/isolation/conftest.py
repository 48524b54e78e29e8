from contextlib import ExitStack

import pytest

from tests.support.lockers import LockerServers
from tests.support.runs import PERSONA


@pytest.fixture
def lockers(tmp_path):
    with ExitStack() as exit_stack:
        yield LockerServers(tmp_path / "lockers.log", exit_stack)


@pytest.fixture
def run_lockers(run_suite, model):
    """Returns a function that runs three concurrent conversations, each of which must call `tool` successfully."""

    def execute_run(server, tool="unlock_locker", goal=(), **fields):
        model.call = tool
        goals = [{"want": "Use my locker", "expect": {"calls": [tool]}, **dict(goal)}]
        options = {"personas": [{**PERSONA, "goals": goals}], "repeats": 3, "concurrency": 3, "max_turns": 1}
        return run_suite({"writes": "allow", **server}, **options | fields)

    return execute_run
