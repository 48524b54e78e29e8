"""Generated requests cause no 5xx and no response that violates the OpenAPI document.

No worker runs, so no generated URL is contacted. FUZZ_EXAMPLES=100 runs more examples.
"""

import os
import subprocess

import pytest

from hubbub.web.api import run_stream
from tests.support.programs import find_program
from tests.support.service import ADMIN_TOKEN
from tests.support.stored_runs import create_populated_project


@pytest.mark.timeout(1800)
def test_generated_requests_get_conforming_responses(idle_service, tmp_path, monkeypatch):
    # Without a worker, a run never finishes, so its event stream would stay open.
    monkeypatch.setattr(run_stream, "MAX_STREAM_SECONDS", 0.1)
    ids = create_populated_project(idle_service, "shop")
    parameters = "\n".join(f'"path.{name}" = "{value}"' for name, value in ids.items())
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{parameters}")
    idle_service.app.openapi()  # Schemathesis waits only 10 s for the schema, which is built on first use.
    command = [find_program("schemathesis"), "run", f"{idle_service.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {ADMIN_TOKEN}", "--phases=fuzzing", "--seed=1"]
    command += ["--checks=not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += [f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 3)}", "--suppress-health-check=all", "--no-shrink"]
    command += ["--exclude-operation-id=delete_project"]  # The other routes need the project.
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
