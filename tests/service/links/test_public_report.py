"""A report link without raw payloads shows no text that a server, a suite or a model supplied."""

import base64
import html
import json
import re
import sys

from hubbub.findings.generic_text import GENERIC_TEXT
from hubbub.findings.service import list_run_findings
from hubbub.links.public_report import IDENTIFIER_PATTERN, PublicReport
from hubbub.projects.service import get_project
from hubbub.runs.service import get_run
from hubbub.schemas.finding_kinds import ALL_KINDS
from hubbub.schemas.suite.server import Server
from hubbub.web.views.redacted_report import render_public_report
from tests.support.browser import find_page_problems
from tests.support.scripted_model import build_schema_instance, build_tool_call, get_response_schema
from tests.support.servers import SERVERS_DIRECTORY

API_KEY = "Zq7<Wx9&Lm4>Tb7Vw1"


def find_text_fields(schema, definitions, path=""):
    """Yields the path of each field in `schema` that accepts text outside a closed set."""
    if "$ref" in schema:
        yield from find_text_fields(definitions[schema["$ref"].rpartition("/")[2]], definitions, path)
    elif "anyOf" in schema:
        for option in schema["anyOf"]:
            yield from find_text_fields(option, definitions, path)
    elif "items" in schema:
        yield from find_text_fields(schema["items"], definitions, path)
    elif "properties" in schema and not schema.get("additionalProperties"):
        for name, field in schema["properties"].items():
            yield from find_text_fields(field, definitions, f"{path}/{name}")
    else:
        is_choice = schema.keys() & {"enum", "const"} or re.fullmatch(r"\^\([\w\\|/-]+\)\$", schema.get("pattern", ""))
        is_scalar = (
            schema.get("type") in ("integer", "number", "boolean", "null") or schema.get("format") == "date-time"
        )
        if not is_choice and not is_scalar:
            yield path, schema.get("pattern")


def test_the_type_holds_no_text_but_the_project_name_and_tool_names():
    schema = PublicReport.model_json_schema()
    expected = [("/project", IDENTIFIER_PATTERN), ("/tool_names", IDENTIFIER_PATTERN)]
    assert list(find_text_fields(schema, schema["$defs"])) == expected


def test_generic_text_names_only_known_kinds():
    assert GENERIC_TEXT.keys() <= set(ALL_KINDS)


def reply_with_canaries(body):
    if schema := get_response_schema(body):
        reply = {
            key: f"canary-{key}" if isinstance(value, str) else value
            for key, value in build_schema_instance(schema).items()
        }
        choices = {"rating": 1, "move": "give-up", "outcome": "not-met"}
        return reply | {key: value for key, value in choices.items() if key in reply}
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        names = [tool["function"]["name"] for tool in body["tools"]]
        known_calls = [build_tool_call(name, {"query": "canary-argument"}) for name in names if name.endswith("orders")]
        known_calls += [build_tool_call(name, {}) for name in names if name.endswith("invoice")]
        return [*known_calls, build_tool_call("canary_unknown_tool", {})]
    return "canary-answer"


def build_canary_suite():
    call = {"tool": "search_orders", "arguments": {"query": "canary-fixed"}, "expect": {"text": "canary-expected"}}
    goal = {"want": "canary-want", "knows": "canary-knows", "success": "canary-success"}
    goals = [goal, goal | {"expect": {"state": [call], "says": ["canary-says"], "never": ["search_orders"]}}]
    persona = {"name": "canary-persona", "about": "canary-about", "behaviours": ["canary-behaviour"], "goals": goals}
    return {
        "server": Server(name="canary-name", declared="store", teardown=[call]),
        "model": "openai/canary-model",
        "clients": ["canary-client", "claude-desktop"],
        "profiles": [{"name": "canary-client", "title": "canary-title"}],
        "personas": [persona | {"language": "canary-language"}],
        "calls": [call, {"tool": "get_invoice"}, {"tool": "canary_missing_tool"}],
        "prompts": [{"say": "canary-say", "calls": [{"tool": "get_invoice", "arguments": {"id": "canary-match"}}]}],
        "overlay": {"instructions": "canary-overlay", "tools": {"search_orders": {"description": "canary-overlay"}}},
        "dismiss": [{"kind": "stdout-noise", "reason": "canary-dismissal"}],
        "gate": {"success": 1, "prompts": 1},
        "max_turns": 1,
    }


def test_no_canary_reaches_the_page_and_no_encoded_secret_is_recorded(server_declarer, model, service, new_page):
    server_declarer(["env", f"API_KEY={API_KEY}", sys.executable, str(SERVERS_DIRECTORY / "canary.py")])
    model.script = reply_with_canaries
    api = service.save_project(**build_canary_suite())
    service.complete_run()
    with service.database.open_write_session() as session:
        run = get_run(session, get_project(session, "shop").id, "1")
        run.reasons, run.note, run.stop_detail = ["canary-reason"], "canary-note", "canary-stop"
        pages = [render_public_report(session, run, finding_id=each.id) for each in list_run_findings(session, run)]
    options = {"kind": "report", "run": "1", "name": "canary-link"}
    links = [service.api.post(f"{api}/links", json=options | {"raw": raw}).json() for raw in (False, True)]
    public_url, raw_url = (link["url"] for link in links)
    client = service.create_client(base="")
    public_page, raw_page = client.get(public_url).text, client.get(raw_url).text

    expected_in_raw = "result error argument fixed expected answer want persona client model reason stdout"
    assert [name for name in expected_in_raw.split() if f"canary-{name}" not in raw_page] == []
    assert len(pages) > 3
    assert re.findall(r".{0,40}canary.{0,40}", "".join([public_page, *pages]), re.IGNORECASE) == []

    page = new_page()
    page.goto(public_url)
    text = page.locator("main").inner_text()
    expected_text = [
        "of 3 tools exercised",
        "Check failed: get_invoice",
        "Fixed calls: 3 failed",
        "Custom client 1",
        "Persona 1",
    ]
    assert [each for each in expected_text if each not in text] == []
    assert find_page_problems(page) == []

    recorded = html.unescape(raw_page) + json.dumps(model.requests)
    encoded_keys = [base64.b64encode(f"{prefix}{API_KEY}".encode()).decode()[4:-4] for prefix in ("", ":", "u:")]
    assert "echo" in json.dumps(model.requests)
    assert [key for key in (API_KEY, html.escape(API_KEY), *encoded_keys) if key in recorded] == []
