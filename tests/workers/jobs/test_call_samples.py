"""The check's sample calls, which show the review and the goal author what a vaguely described tool does."""

import json

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.jobs.call_samples import collect_call_samples, format_call_samples
from tests.workers.jobs.test_diagnosis import ANSWER_ENTRY, build_hypothesis, run_diagnosis  # noqa: F401


def build_call(tool, text, status="ok", **fields):
    result = {"content": [{"type": "text", "text": text}]}
    return ToolCallEvent(tool=tool, arguments={"id": 1}, origin="probe", status=status, result=result, **fields)


def test_sample_is_first_valid_call_and_vague_tools_come_first():
    samples = collect_call_samples(
        [
            build_call("sync", "Not found", probe={"case": ProbeCase.UNKNOWN_ID}),
            build_call("sync", "Private", identity="guest"),
            build_call("sync", "Archived 3 notes"),
            build_call("sync", "Archived 0 notes"),
            build_call("export", "x" * 5000),
        ]
    )
    tools = [{"name": "export", "description": "Exports every note."}, {"name": "sync", "description": "Internal."}]
    assert json.loads(format_call_samples(samples, tools, 200))["result"] == "Archived 3 notes"
    assert len(format_call_samples(samples, tools, 600).splitlines()) == 2


def test_review_gets_samples_of_uncited_tools_only(run_diagnosis, model):  # noqa: F811
    def get_sample_lines():
        prompts = (str(body["messages"][-1]["content"]) for body in reversed(model.requests))
        return next(each for each in prompts if "Sample calls:" in each).partition("Sample calls:")[2].split("\n\n")[0]

    run_diagnosis({"Goal": [build_hypothesis("missing-capability", "show the debt", entry=ANSWER_ENTRY)]}, {})
    assert "get_balance" in get_sample_lines() and "45000" in get_sample_lines()
    run_diagnosis({"Goal": [build_hypothesis("undocumented-unit", "Cents", "get_balance")]}, {})
    assert "get_balance" not in get_sample_lines()
