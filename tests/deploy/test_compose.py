import re
from pathlib import Path

import httpx2
import pytest
import yaml

from hubbub.core.settings import Settings
from tests.support.runs import wait_until
from tests.support.scripted_model import API_KEY
from tests.support.service import ADMIN_TOKEN

ROOT = Path(__file__).parents[2]
DEPLOYMENT_DOC = (ROOT / "docs/deploying.md").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


@pytest.fixture
def api(compose):
    headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
    with httpx2.Client(base_url=f"{compose.url}/api/v1/projects", headers=headers, timeout=60, trust_env=False) as api:
        yield api


def run_to_completion(api, **overrides):
    path = f"/task-board/runs/{api.post('/task-board/runs', json=overrides).raise_for_status().json()['number']}"
    wait_until(lambda: api.get(path).json()["status"] == "finished")
    return api.get(f"{path}/report").json()


def run_documented_commands(compose, heading):
    block = DEPLOYMENT_DOC.partition(f"### {heading}\n")[2].split("```")[1]
    for subcommand, arguments in re.findall(r"^docker compose (exec -T|stop) (.*)", block, re.MULTILINE):
        if subcommand == "stop":
            assert set(compose.stop_services(*arguments.split())) == {0}
        else:
            compose.run_command(*arguments.split(maxsplit=1))


def test_first_start_run_backup_restore_and_retention(compose, api, model):
    compose.start_service("service")
    link = re.search(rf"{compose.url}/\S+", compose.read_log("service"))
    with httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        browser.get(link[0]).raise_for_status()
        assert 'value="local"' in browser.get(f"{compose.url}/p/task-board/launch").text
    assert compose.stop_services("service", "migrate", "secrets") == [0, 0, 0]

    provider = {"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": f"{model.url}/v1", "HUBBUB_MODEL": model.name}
    compose.dotenv = {**provider, "HUBBUB_ADMIN_TOKEN": ADMIN_TOKEN}
    assert [name for name in SERVICES if API_KEY in compose.build_environment(name).values()] == ["worker"]
    assert [name for name in SERVICES if ADMIN_TOKEN in compose.build_environment(name).values()] == ["service"]
    compose.start_service("service")
    compose.start_service("worker")
    model.call, model.arguments = "complete_task", {"task_id": "T-9"}
    report = run_to_completion(api, max_turns=1)
    assert [conversation["turns"][0]["rating"] for conversation in report["conversations"]] == [5] * 6
    assert "error-as-success" in {finding["kind"] for finding in report["findings"]}
    assert api.get("/task-board/server/declared").json() == ["task-board"]

    run_documented_commands(compose, "Back up")
    api.delete("/task-board").raise_for_status()
    run_documented_commands(compose, "Restore")
    (compose.directory / "secrets/hubbub_secret_key").write_text("the key that a new machine would generate")
    compose.dotenv["HUBBUB_SECRET_KEY"] = (compose.directory / "hubbub.key").read_text().strip()
    compose.start_service("service")
    assert api.get("/task-board/runs/1/report").json() == report
    assert api.post("/task-board/runs/estimate").raise_for_status().json()["conversations"] == 6

    compose.run_command("postgres", """psql -U hubbub -c "UPDATE runs SET finished = finished - interval '2 days'" """)
    compose.dotenv["HUBBUB_RETENTION_DAYS"] = "1"
    compose.stop_services("service")
    compose.start_service("service")
    wait_until(lambda: api.get("/task-board/runs/1").status_code == 404)


def test_only_the_service_is_published_and_only_on_loopback():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"service": ["127.0.0.1:${HUBBUB_PORT:-8000}:8000"]}


def test_kubernetes_runs_the_same_commands_and_gives_keys_to_workers_alone():
    for name in ("service", "worker"):
        *_, deployment = yaml.safe_load_all((ROOT / f"deploy/kubernetes/{name}.yaml").read_text())
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert container["args"] == SERVICES[name]["command"]
        assert ({"secretRef": {"name": "providers"}} in container["envFrom"]) == (name == "worker")


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if f"| `HUBBUB_{name.upper()}` |" not in DEPLOYMENT_DOC] == []
