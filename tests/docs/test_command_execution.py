"""Executes each page's `hubbub` commands in order, and the `curl` examples of the API.

Suites are copies of examples/library, with its server on HTTP because each stdio start imports the MCP SDK.
`server.py`, which stands for the reader's own server, is tests/servers/store.py. The model is scripted.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvicorn
import yaml

from hubbub_cli.main import main
from tests.docs.manual import PAGES, ROOT, get_code_blocks, get_hubbub_commands
from tests.support.programs import find_program
from tests.support.scripted_model import run_scripted_model
from tests.support.service import ADMIN_TOKEN

# These need a package download, a browser, a third party's account, or a process that keeps running.
NOT_EXECUTED = re.compile(r"^hubbub (login|serve|worker|demo|clients (install|verify))\b| npx | --endpoint | native/")
DOCUMENTED_SERVER_URL = re.compile(r"http://127\.0\.0\.1:3000/mcp|https://mcp\.example\.com/mcp")
DOCUMENTED_SERVICE_URL = "http://127.0.0.1:8000"
FAILING_CALL = {"tool": "get_book", "arguments": {"book_id": "B-404"}}
# `hubbub fix` needs five goals besides the one that its proposer reads.
EXTRA_PROMPT = {"say": "Do you have Dracula?", "calls": ["search_books"]}
# These shorten the slowest commands, which otherwise use all clients or three repeats.
EXTRA_OPTIONS = {"hubbub check --": "--clients spec", "hubbub fix ": "--repeats 1"}
EXPECTED_STATUSES = {
    "run": 1,  # The scripted model never borrows a book.
    "analyse": 1,
    "replay": 1,  # FAILING_CALL still fails.
    "compare": 3,  # The server is unchanged.
    "fix": 3,  # The scripted model ignores descriptions.
}


def get_executable_commands(page):
    return [command for command in get_hubbub_commands(page) if not NOT_EXECUTED.search(command)]


def shorten_generated_suite(path):
    """Reduces the suite that `hubbub init` wrote to one persona, one client and one turn."""
    suite = yaml.safe_load(path.read_text())
    path.write_text(yaml.safe_dump(suite | {"personas": suite["personas"][:1], "clients": ["spec"], "max_turns": 1}))


def write_library_suite(path, server_url, **overrides):
    """Writes a shortened copy of the library suite. A list in `overrides` is appended, and other values replace."""
    suite = yaml.safe_load((ROOT / "examples/library/hubbub.yaml").read_text())
    del suite["server"]["command"]
    suite["server"]["url"] = server_url
    suite |= {"clients": ["spec"], "repeats": 1, "max_turns": 1}
    suite |= {key: suite[key] + value if isinstance(value, list) else value for key, value in overrides.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(suite))


@pytest.fixture(scope="module")
def library_url():
    app = runpy.run_path(str(ROOT / "examples/library/server.py"))["server"].streamable_http_app(json_response=True)
    server = uvicorn.Server(uvicorn.Config(app, loop="asyncio", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def template(tmp_path_factory, library_url):
    """A directory with the files that the commands name, and a HUBBUB_HOME with two runs of the project `stored`."""
    directory = tmp_path_factory.mktemp("template")
    write_library_suite(directory / "examples/library/hubbub.yaml", library_url)
    write_library_suite(
        directory / "hubbub.yaml", library_url, project="stored", calls=[FAILING_CALL], prompts=[EXTRA_PROMPT]
    )
    (directory / "server.py").symlink_to(ROOT / "tests/servers/store.py")
    (directory / ".venv").symlink_to(sys.prefix)
    (directory / ".vscode").mkdir()
    (directory / ".vscode/mcp.json").write_text(json.dumps({"servers": {"shop": {"type": "http", "url": library_url}}}))
    with run_scripted_model() as model, pytest.MonkeyPatch.context() as patch:
        model.call, model.arguments = "search_books", {"title": "Emma"}
        patch.chdir(directory)
        for name in [name for name in os.environ if name.startswith("HUBBUB_")]:
            patch.delenv(name)
        patch.setenv("HUBBUB_HOME", str(directory / "home"))
        for options in (["--json", "main.json"], []):
            assert main(["run", *options]) == EXPECTED_STATUSES["run"]
        report = json.loads((directory / "main.json").read_text())
        yield SimpleNamespace(directory=directory, report=report)


@pytest.fixture
def workspace(template, tmp_path, monkeypatch):
    """Copies the template to the test's directory, which contains its HUBBUB_HOME, and changes to it."""
    shutil.copytree(template.directory, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    monkeypatch.setenv("API_KEY", "example-value")
    return tmp_path


def substitute_placeholders(command, report, library_url, service_url):
    """Replaces the ids, projects, URLs and model names in a documented `command` with those of the fixtures."""
    finding_ids = {finding["kind"]: finding["id"] for finding in report["findings"]}
    if re.search(r"^hubbub pin | --raw", command):
        object_id = report["prompts"][0]["id"]
    else:
        object_id = finding_ids["wrong-tool" if command.startswith("hubbub fix ") else "check-failed"]
    command = re.sub(r"\b(ID|3f9a1c2e7b)\b", object_id, command).replace(" shop/", " stored/")
    command = re.sub(r"--model \S+", "--model openai/scripted", command)
    command = DOCUMENTED_SERVER_URL.sub(library_url, command).replace(DOCUMENTED_SERVICE_URL, service_url)
    assert set(re.findall(r"https?://\S+", command)) <= {library_url, service_url}
    return command


@pytest.mark.parametrize("page", [page for page in PAGES if get_executable_commands(page)])
def test_documented_commands_run(page, template, workspace, library_url, cli, request):
    commands = [command for command in get_executable_commands(page) if "--resume" not in command]
    expected_statuses = dict(EXPECTED_STATUSES)
    uses_service = any("--service" in command for command in commands)
    service_url = request.getfixturevalue("service").url if uses_service else ""
    if any(command.startswith("hubbub init ") and "--extend" not in command for command in commands):
        (workspace / "hubbub.yaml").unlink()
        expected_statuses["run"] = 0  # The scripted judge passes the generated goals.
    if page == "docs/clients.md":
        (workspace / "hubbub.yaml").write_text(get_code_blocks(page, "yaml")[0])

    for command in commands:
        arguments = shlex.split(substitute_placeholders(command, template.report, library_url, service_url))[1:]
        for prefix, options in EXTRA_OPTIONS.items():
            if command.startswith(prefix):
                arguments[1:1] = options.split()  # A documented value comes later and takes precedence.
        result = cli(*arguments)
        expected_status = 0 if "--dry-run" in arguments else expected_statuses.get(arguments[0], 0)
        assert result.status == expected_status, f"{command}\n{result.out}\n{result.err}"
        assert result.out or "-o" in arguments, f"{command}\n{result.err}"
        output_paths = re.findall(r"(?:--json|--junit|--markdown|--html|-o) (\w+\.\w+)", command)
        assert [path for path in output_paths if not (workspace / path).read_text()] == []
        if arguments[0] == "init":
            shorten_generated_suite(workspace / "hubbub.yaml")


def test_resume_commands_use_the_stored_budget_or_the_suites(workspace, library_url, cli):
    resume_latest, resume_suite = [command for command in get_hubbub_commands("docs/runs.md") if "--resume" in command]

    def get_stop_reason(command):
        return json.loads(cli(*shlex.split(command)[1:], "--json", "-").out)["run"]["stop"]

    write_library_suite(workspace / "hubbub.yaml", library_url, budget={"tokens": 1})
    assert get_stop_reason("hubbub run") == "budget"
    write_library_suite(workspace / "hubbub.yaml", library_url)
    assert get_stop_reason(resume_latest) == "budget"
    assert get_stop_reason(resume_suite) is None


def test_api_examples_create_a_run_and_links(service, model, library_url):
    blocks = get_code_blocks("docs/api.md", "sh") + get_code_blocks("docs/links.md", "sh")
    script = "".join(block for block in blocks if block.startswith("api"))
    script = DOCUMENTED_SERVER_URL.sub(library_url, script).replace(DOCUMENTED_SERVICE_URL, service.url)
    assert set(re.findall(r"https?://[\w.:]+", script)) == {library_url.removesuffix("/mcp"), service.url}
    strict_curl = f'curl() {{ {shlex.quote(str(find_program("curl")))} --fail-with-body --noproxy "*" "$@"; }}\n'

    result = subprocess.run(
        [find_program("bash"), "-ec", strict_curl + script],
        env=os.environ | {"HUBBUB_ADMIN_TOKEN": ADMIN_TOKEN},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert len(service.api.get("/projects/shop/runs/1/report").json()["conversations"]) == 4
    assert {link["kind"] for link in service.api.get("/projects/shop/links").json()["items"]} == {"preview", "report"}
