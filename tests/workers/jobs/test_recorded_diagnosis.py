"""Replays a capable model's recorded replies through a whole run. Replies are matched by goal and role."""

import json
from pathlib import Path

import pytest

from hubbub.findings.descriptions import MAX_TOP_CAUSES
from hubbub.schemas.suite.server import Server
from tests.servers import helpdesk
from tests.support.scripted_model import build_tool_call, get_response_schema

RECORDING = json.loads((Path(__file__).parent / "recordings" / "helpdesk.json").read_text("utf-8"))
CONVERSATIONS = RECORDING["conversations"]
IDENTITIES = {
    "agent": {"headers": helpdesk.AGENT_HEADERS},
    "carl": {"headers": helpdesk.CUSTOMER_HEADERS, "restricted": True},
}


def build_reviews(prompt):
    """The recording names causes by title, because their ids depend on their order."""
    causes = json.loads(prompt.rpartition("\n")[2])
    ids = {cause["title"]: cause["id"] for cause in (*causes["suspected"], *causes["established"])}
    return [
        {**review, "id": ids[title], "same_as": ids.get(review["same_as"], 0)}
        for title, review in RECORDING["reviews"].items()
        if title in ids
    ]


@pytest.fixture
def recorded_model(model):
    user_replies = {conversation["want"]: iter(conversation["user"]) for conversation in CONVERSATIONS}

    def answer_request(body):
        properties, messages = (get_response_schema(body) or {}).get("properties", {}), body["messages"]
        if "reviews" in properties:
            return {"reviews": build_reviews(messages[-1]["content"])}
        if not properties:
            conversation = next(each for each in CONVERSATIONS if each["user"][0]["message"] == messages[1]["content"])
            reply = conversation["assistant"][sum(message["role"] == "assistant" for message in messages)]
            return reply if isinstance(reply, str) else [build_tool_call(*call) for call in reply]
        for conversation in CONVERSATIONS:
            if conversation["want"] in messages[-1]["content"]:
                return conversation["judge"] if "hypotheses" in properties else next(user_replies[conversation["want"]])
        return None

    model.script = answer_request


@pytest.mark.usefixtures("recorded_model")
def test_recorded_conversations_give_one_finding_for_each_cause(run_suite, cli):
    personas = [
        {
            "name": f"User {index}",
            "about": "Uses the helpdesk.",
            "identity": conversation["identity"],
            "goals": [{key: conversation.get(key) for key in ("want", "success", "expect")}],
        }
        for index, conversation in enumerate(CONVERSATIONS)
    ]
    with helpdesk.serve_in_thread(helpdesk.build_server()) as url:
        server = Server(url=url, headers=helpdesk.AGENT_HEADERS, writes="allow")
        report = run_suite(server, identities=IDENTITIES, personas=personas, max_turns=6, concurrency=1).report

    findings = [finding for finding in report.findings if finding.severity != "note"]
    causes = [(each.kind, each.tool, each.affected.count, each.failed_goals) for each in findings]
    assert set(causes[:MAX_TOP_CAUSES]) == {
        ("data-exposure", "get_ticket", 1, 1),
        ("missing-identifier", "assign_ticket", 1, 1),
        ("undocumented-format", "ticket_report", 1, 0),
        ("argument-ignored", "search_tickets", 1, 0),
        ("ambiguous-tools", "add_comment", 1, 1),
    }
    assert causes[MAX_TOP_CAUSES:] == [*[("missing-capability", None, 1, 1)] * 2, ("goal-failed", None, 1, 0)]
    assert (findings[0].kind, findings[0].severity, findings[0].confidence) == ("data-exposure", "error", "reproduced")
    assert not any(finding.suspected for finding in report.findings)
    assert ".”." not in "".join(finding.detail for finding in report.findings)

    by_kind = {finding.kind: finding for finding in findings}
    assert "search_tickets, find_agents (3 times)" in by_kind["missing-identifier"].quotes[0]
    assert "too few different goals" in by_kind["ambiguous-tools"].trial.reason
    assert "calls: [post_update]" in cli("pin", "--print", by_kind["ambiguous-tools"].id).out
    capability = by_kind["missing-capability"]
    assert capability.affected.of == 1
    assert f"hubbub run --finding {capability.id}" in cli("pin", "--print", capability.id).err
