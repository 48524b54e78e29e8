import json
from types import SimpleNamespace

import pytest
import yaml

from tests.support.confusable_server import CLEAR_DESCRIPTIONS, ITEM_PROMPTS, PARCEL_PROMPTS, create_tool_picker_script
from tests.support.scripted_model import build_error_response, get_response_schema
from tests.support.service import ADMIN_TOKEN


@pytest.fixture
def run_with_proposal(confusable_server, model, cli, tmp_path):
    """`run_with_proposal(proposal)` runs the suite, and returns it with its wrong-tool finding."""

    def run(proposal, *options, **fields):
        model.script = create_tool_picker_script(proposal)
        suite = {"project": "shop", "model": model.name, **confusable_server(), **fields}
        (path := tmp_path / "hubbub.yaml").write_text(yaml.safe_dump(suite))
        findings = json.loads(cli("run", path, "--json", "-", *options).out)["findings"]
        model.requests.clear()
        finding = next(finding["id"] for finding in findings if finding["kind"] == "wrong-tool")
        return SimpleNamespace(finding=finding, path=path, suite=suite)

    return run


def test_a_description_that_improves_held_out_goals_is_printed(run_with_proposal, model, cli):
    run = run_with_proposal(CLEAR_DESCRIPTIONS)
    history = cli("show", run.finding, "--json", "-").out
    result = cli("fix", run.finding[:8], "--json", "-")
    fix = json.loads(result.out)
    assert (result.status, fix["outcome"]) == (0, "helped"), result.err
    assert "Text to paste" in result.err and CLEAR_DESCRIPTIONS["get_record"] in result.err
    assert fix["overlay"]["tools"] == {
        "get_record": {"description": CLEAR_DESCRIPTIONS["get_record"], "parameters": {}}
    }
    success = fix["measures"]["differences"][0]
    assert (success["before"], success["after"], success["goals"]) == pytest.approx((2 / 7, 1, 7))

    proposal_request, *trial_requests = model.requests
    seen = {prompt["say"] for prompt in PARCEL_PROMPTS + ITEM_PROMPTS if prompt["say"] in str(proposal_request)}
    measured = {body["messages"][-1]["content"] for body in trial_requests}
    assert (len(seen), len(measured), seen & measured) == (3, 7, set())
    assert (
        sum(CLEAR_DESCRIPTIONS["get_record"] in str(body["tools"]) for body in trial_requests)
        == len(trial_requests) / 2
        == 21
    )
    assert cli("show", run.finding, "--json", "-").out == history
    assert "shop, run 1" in cli("show").out


def test_a_description_that_breaks_other_goals_is_rejected(run_with_proposal, model, cli):
    items = [{"say": f"What did I buy in order {name}?", "calls": ["get_details"]} for name in "STUVWXYZ"]
    run = run_with_proposal(
        {"get_record": "Says where a parcel is, and what was bought."}, prompts=PARCEL_PROMPTS[:2] + items
    )
    result = cli("fix", run.finding, "--repeats", 2)
    assert result.status == 1
    assert "It is not a fix" in result.out and "made things worse" in result.out and "Text to paste" not in result.out


def test_a_trial_enforces_its_budget_and_handles_invalid_proposals(run_with_proposal, model, cli):
    run = run_with_proposal(CLEAR_DESCRIPTIONS)
    fix = json.loads(cli("fix", run.finding, "--tokens", 8000, "--json", "-").out)
    assert (fix["outcome"], fix["progress"]["run"]["stop"]) == ("untested", "budget")
    assert fix["rewordings"] and 0 < fix["progress"]["tokens"] <= 8000

    model.script = create_tool_picker_script({"get_record": "Gets order info."})
    unchanged = cli("fix", run.finding)
    assert unchanged.status == 3 and "proposed no change" in unchanged.out
    model.script = lambda body: "I would rather not."
    assert "no wording was proposed" in cli("fix", run.finding).out
    model.script = lambda body: (
        create_tool_picker_script(CLEAR_DESCRIPTIONS)(body) if get_response_schema(body) else build_error_response(400)
    )
    assert "Text to paste" not in cli("fix", run.finding, "--repeats", 1).out


def test_too_few_goals_are_rejected_before_any_model_call(run_with_proposal, model, cli):
    run = run_with_proposal({"get_record": "Gets a record."}, prompts=PARCEL_PROMPTS[:2])
    rejected = cli("fix", run.finding)
    assert (rejected.status, model.requests) == (2, [])
    assert "Add at least 4 more" in rejected.err
    assert "--repeats" in cli("fix", run.finding, "--repeats", 0).err

    run.path.write_text(yaml.safe_dump(run.suite | {"prompts": PARCEL_PROMPTS[:6]}))
    result = cli("fix", run.finding, run.path, "--repeats", 1)
    assert result.status == 3
    assert "On 5 goals" in result.out and "Nothing was shown to help" in result.out and "It is not a fix" in result.out


def test_a_trial_runs_on_a_service(run_with_proposal, service, cli, monkeypatch):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    run = run_with_proposal(CLEAR_DESCRIPTIONS, "--service", service.url)
    assert "PROJECT/" in cli("fix", run.finding, "--service", service.url).err
    result = cli("fix", run.finding, run.path, "--service", service.url, "--repeats", 2)
    assert result.status == 0 and CLEAR_DESCRIPTIONS["get_record"] in result.out
    fixes = service.api.get(f"/projects/shop/findings/{run.finding}/fixes").json()["items"]
    assert [fix["outcome"] for fix in fixes] == ["helped"]
    assert len(service.api.get("/projects/shop/runs").json()["items"]) == 1
