"""Malformed and oversized output of servers and models, in complete runs."""

import json
import os
import re
import resource
import subprocess
import sys

from hubbub.schemas.suite.server import Server
from tests.support.scripted_model import build_schema_instance, build_tool_call, get_response_schema
from tests.support.servers import SERVERS_DIRECTORY

API_KEY = "wk-live-4f9a1c7e2b8d5630"
FAULTY_SERVER = {
    "name": "worst",
    "command": [sys.executable, "-S", str(SERVERS_DIRECTORY / "worst.py")],
    "env": {"API_KEY": API_KEY},
}
LIMIT_BY_FAILING_TOOL = {
    "huge": "16 MB",
    "unending": "16 MB",
    "chatty": "10,000",
    "verbose": "64 MB",
    "deep": "100 levels",
}
PASSING_TOOLS = ("sound", "odd", "leaky")
MAX_MEMORY_BYTES, MAX_CPU_SECONDS = 1500 * 2**20, 120


def build_persona(tool):
    return {"name": tool, "about": "Curious.", "goals": [{"want": f"Try <{tool}>"}]}


def build_echo_response(body):
    """Each user asks for their tool. The assistant calls it and repeats the result, and the user quotes that."""
    last_message = body["messages"][-1]
    if schema := get_response_schema(body):
        quoted = {"message": last_message["content"], "reason": last_message["content"], "rating": 2}
        return build_schema_instance(schema) | {
            key: value for key, value in quoted.items() if key in schema["properties"]
        }
    return (
        last_message["content"]
        if last_message["role"] == "tool"
        else build_tool_call(re.search("<(.*?)>", last_message["content"])[1])
    )


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def test_faults_are_isolated_and_output_is_sanitized_under_resource_limits(model, tmp_path, home):
    model.script = build_echo_response
    personas = [build_persona(tool) for tool in (*LIMIT_BY_FAILING_TOOL, *PASSING_TOOLS)]
    suite = {"project": "worst", "server": FAULTY_SERVER, "model": model.name, "max_turns": 1, "personas": personas}
    (tmp_path / "hubbub.yaml").write_text(json.dumps(suite))
    reports = {
        report_format: tmp_path / f"report.{report_format}" for report_format in ("json", "junit", "html", "markdown")
    }
    command = [
        sys.executable,
        "-m",
        "hubbub_cli",
        "run",
        *(f"--{report_format}={path}" for report_format, path in reports.items()),
    ]
    # Each of numpy's threads maps memory that counts towards RLIMIT_DATA, and it starts one for each core.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, preexec_fn=set_resource_limits)

    assert result.returncode == 1, result.stderr.decode()
    report = json.loads(reports["json"].read_text())
    conversations = {conversation["persona"]: conversation for conversation in report["conversations"]}
    for tool, limit in LIMIT_BY_FAILING_TOOL.items():
        assert (conversations[tool]["ending"], conversations[tool]["blame"]) == ("error", "server")
        assert limit in conversations[tool]["detail"]
    assert [conversations[tool]["turns"][0]["rating"] for tool in PASSING_TOOLS] == [2, 2, 2]
    assert {finding["tool"] for finding in report["findings"] if finding["severity"] != "note"} >= set(
        LIMIT_BY_FAILING_TOOL
    )
    assert "The key *** has expired" in conversations["leaky"]["turns"][0]["answer"]
    outputs = [result.stdout, result.stderr, *(path.read_bytes() for path in reports.values())]
    stored_files = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert not any(API_KEY.encode() in data for data in (*outputs, *stored_files, json.dumps(model.requests).encode()))
    assert b"retitled" in result.stdout
    assert not any(b"\x1b" in data or b"\0" in data for data in outputs)


def test_invalid_unicode_is_stored_in_both_databases(any_database, model):
    from hubbub_sdk.backends.local import open_local_backend
    from tests.support.runs import FinishedRun, build_suite

    model.script = build_echo_response
    suite = build_suite(Server(**FAULTY_SERVER, tools=["odd"]), personas=[build_persona("odd")], max_turns=1)
    with open_local_backend(any_database) as backend:
        [conversation] = FinishedRun(any_database, backend.launch_run(suite, "run")).conversations
    assert conversation.ending == "out-of-turns"
    assert "half\ufffd" in conversation.turns[0].answer
