"""The pytest plugin. pytest imports it at every start-up, so it imports the rest of Hubbub only on first use."""

from pathlib import Path
from types import ModuleType

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("hubbub_suites", "Hubbub suite files whose calls, prompts and goals are tests", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hubbub_model: a prompt or goal of a Hubbub suite, which calls a model")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A suite starts programs and spends a budget, so it is collected only if it is named."""
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    is_argument = file_path.stem.endswith("hubbub") and parent.session.isinitpath(file_path)
    if not (is_argument or file_path.resolve() in map(Path.resolve, parent.config.getini("hubbub_suites"))):
        return None
    from hubbub_sdk.pytest_plugin.collection import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


@pytest.fixture(scope="session")
def hubbub() -> ModuleType:
    """The functions of `hubbub_sdk`, such as `check_server`, `run_swarm` and `assert_passed`."""
    import hubbub_sdk

    return hubbub_sdk
