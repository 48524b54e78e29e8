import gc
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "tests.support.browser",
    "tests.support.checks",
    "tests.support.configs",
    "tests.support.confusable_server",
    "tests.support.connections",
    "tests.support.dashboard",
    "tests.support.emulation",
    "tests.support.infrastructure",
    "tests.support.model_client",
    "tests.support.provider_formats",
    "tests.support.receivers",
    "tests.support.runs",
    "tests.support.scripted_model",
    "tests.support.servers",
    "tests.support.service",
    "tests.support.trace_builder",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A test process holds millions of objects from its imports, and each full collection traverses them all.
gc.set_threshold(50_000)

_TESTS_DIRECTORY = Path(__file__).parent
_INTEGRATION_DIRECTORIES = (
    "cli",
    "deploy",
    "releases",
    "sdk",
    "workers/browser",
    "workers/durability",
    "workers/mcp_client",
    "workers/probes",
    "workers/runner",
)
# Each of these starts a process, a service or a browser, or executes whole runs.
_INTEGRATION_FIXTURES = {
    "any_database",
    "cli",
    "confusable_server",
    "idle_service",
    "new_page",
    "postgres",
    "redis",
    "run_suite",
    "service",
    "store_server",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks integration tests by their directory or fixtures, before `-m` selects. A test may also mark itself."""
    directories = [_TESTS_DIRECTORY / name for name in _INTEGRATION_DIRECTORIES]
    for item in items:
        if _INTEGRATION_FIXTURES.intersection(item.fixturenames) or any(map(item.path.is_relative_to, directories)):
            item.add_marker(pytest.mark.integration)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test reads or writes the real HUBBUB_HOME."""
    monkeypatch.setenv("HUBBUB_HOME", str(tmp_path / "home"))
    for name in ("DATABASE_URL", "REDIS_URL", "MODEL", "TOKEN", "PUBLIC_URL", "DASHBOARD_URL", "SERVERS_FILE"):
        monkeypatch.delenv(f"HUBBUB_{name}", raising=False)
    return tmp_path / "home"
