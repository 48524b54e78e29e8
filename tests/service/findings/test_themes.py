"""Free text is clustered into a few themes with stable identities."""

from pathlib import Path

import yaml
from hypothesis import given
from hypothesis import strategies as st

from hubbub.findings.service import list_project_findings
from hubbub.findings.themes import discover_themes, extract_stems, find_nearest_theme
from tests.support.trace_builder import TraceBuilder

TOPICS = yaml.safe_load(Path(__file__).with_name("complaints.yaml").read_text())
TOPIC_BY_TEXT = {text: topic for topic, texts in TOPICS.items() for text in texts}


def build_complaint_traces(texts, kind="swarm"):
    return [TraceBuilder(kind).add_user_message().add_rating(1, text).add_ending() for text in texts]


def test_hundreds_of_complaints_become_a_few_themes_that_do_not_mix_topics(run_recorder):
    findings = run_recorder.record_run(
        build_complaint_traces(f"{text} #{index}" for text in TOPIC_BY_TEXT for index in range(5))
    )
    themes = [finding for finding in findings if "Assorted" not in finding.title]
    topics = [{TOPIC_BY_TEXT[quote.partition(" #")[0]] for quote in theme.quotes} for theme in themes]
    assert sorted(map(sorted, topics)) == [["address"], ["arrival"], ["currency"], ["refund"], ["slow"]]
    assert sum(finding.affected.count for finding in findings) == len(TOPIC_BY_TEXT) * 5
    assert sum(theme.affected.count for theme in themes) > len(TOPIC_BY_TEXT) * 5 * 2 / 3


def test_a_paraphrase_in_a_later_run_matches_the_same_finding(run_recorder):
    [first] = run_recorder.record_run(build_complaint_traces(TOPICS["refund"][:2]))
    [later] = run_recorder.record_run(build_complaint_traces(["Why are refunds so hard?"]))
    assert (later.id, later.title, later.state) == (first.id, first.title, "recurring")


def test_a_single_domain_word_creates_no_theme(run_recorder):
    assert (
        len(run_recorder.record_run(build_complaint_traces(["My order is late", "The order had the wrong colour"])))
        == 2
    )


def test_guest_complaints_are_grouped_separately_from_simulated_ones(run_recorder):
    run_recorder.record_run(build_complaint_traces(TOPICS["slow"][:2]))
    preview = run_recorder.start_run("preview")
    for text in TOPICS["slow"][3:6]:
        run_recorder.save_traces(preview, build_complaint_traces([text], "guest"))
    counts = [
        (finding.rated_by, finding.affected.count) for finding in run_recorder.call_with_project(list_project_findings)
    ]
    assert counts == [("human", 3), ("simulated", 2)]


def test_a_goal_moved_to_the_overflow_finding_is_not_resolved(run_recorder):
    def build_unmet_traces(*goals):
        return [TraceBuilder(goal=f"Goal {goal}").add_user_message().add_ending("not-met") for goal in goals]

    [first_finding] = run_recorder.record_run(build_unmet_traces(*[0] * 5))
    findings = run_recorder.record_run(
        build_unmet_traces(0, *[1, 2, 3, 4, 5] * 3, 6)
        + [TraceBuilder(goal="Goal 0").add_user_message().add_ending()] * 9
    )
    assert [(finding.goal, finding.affected.count) for finding in findings][-1] == ("", 2)
    assert len(findings) == 6
    assert {finding.id: finding.state for finding in run_recorder.call_with_project(list_project_findings)}[
        first_finding.id
    ] == "new"


def test_chinese_needs_no_spaces():
    texts = ["我想退款", "不能退款吗", "地址错了"]
    themes = discover_themes(texts, set())
    assert [find_nearest_theme(text, themes) for text in texts] == [0, 0, None]


@given(st.lists(st.one_of(st.text(), st.sampled_from(list(TOPIC_BY_TEXT))), max_size=30))
def test_every_theme_is_shared_by_two_texts(texts):
    for theme in discover_themes(texts, {"order", "list"}):
        assert sum(theme.score_stems(extract_stems(text)) >= 1 for text in texts) >= 2
