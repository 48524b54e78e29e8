"""A list that ends early without a notice is reported. Stated limits, defaults, ranking and live data are not."""

from itertools import count

import pytest

from hubbub.schemas.experiments import read_experiment_records
from tests.support.checks import add_validation, define_tool
from tests.workers.probes.test_read_experiments import format_json_result, replay_hypotheses

WINES = [
    {"wineId": 700 + index, "name": f"Wine {letter}", "colour": ("red", "white")[index % 2], "price": 30 + index}
    for index, letter in enumerate("ABCDEFGHIJK")
]
DATED_WINES = [wine | {"due": f"2020-03-{28 - index}"} for index, wine in enumerate(WINES)]
SOLD_WINES = [wine | {"status": "stocked" if index < 6 else "sold"} for index, wine in enumerate(WINES)]


def format_text_result(rows, **envelope):
    lines = [
        f"- #{row['wineId']} {row['name']} [{row.get('status', 'stocked')}] | colour: {row['colour']}" for row in rows
    ]
    return "\n".join([*(f"Wines ({value}):" for value in envelope.values()), *lines])


def filter_wines(arguments, wines=WINES):
    return [wine for wine in wines if arguments.get("colour") in (None, wine["colour"])]


def list_first_wines(arguments):
    return filter_wines(arguments)[:6]


def build_default_scope(default_wines, wines):
    return lambda arguments: filter_wines(arguments, wines) if arguments.get("colour") else default_wines


@pytest.fixture
def check_list(tool_checker):
    async def run_check(list_rows, description="Lists the wines.", format_result=format_json_result, **envelope):
        definition = define_tool("browseWines", colour={"type": "string", "enum": ["red", "white"]})
        tool = definition | {"description": description}, lambda each: format_result(list_rows(each), **envelope)
        recorder = await tool_checker(add_validation(*tool), clients=["spec"])
        recorder.findings = [each for each in recorder.detections if each.kind == "incomplete-result"]
        records = read_experiment_records(recorder.traces[0].events).values()
        recorder.statuses = [each.result.status for each in records if each.hypothesis.variant == "truncation"]
        return recorder

    return run_check


@pytest.mark.parametrize("format_result", [format_json_result, format_text_result])
async def test_silent_truncation_is_reported_until_fixed(check_list, format_result):
    faulty = await check_list(list_first_wines, format_result=format_result, count=6)
    [finding] = faulty.findings
    assert finding.title == "browseWines returns only its first 6 records, and does not say so"
    assert (await replay_hypotheses(faulty.suite, finding.hypotheses))[0] == ["confirmed"]
    assert (await check_list(list_first_wines, format_result=format_result, total=11)).statuses == ["refuted"]
    assert (await replay_hypotheses(faulty.suite, finding.hypotheses))[0] == ["refuted"]


async def test_newest_first_list_is_reported_if_its_limit_recurs(check_list):
    assert (await check_list(lambda arguments: filter_wines(arguments, DATED_WINES)[:4])).statuses == ["confirmed"]


@pytest.mark.parametrize(
    ("list_rows", "options", "statuses"),
    [
        pytest.param(filter_wines, {}, ["refuted"], id="complete"),
        pytest.param(list_first_wines, {"hasMore": True}, ["refuted"], id="marker"),
        pytest.param(list_first_wines, {"description": "Lists up to six wines."}, [], id="stated limit"),
        pytest.param(build_default_scope(SOLD_WINES[:6], SOLD_WINES), {}, ["inconclusive"], id="hidden state"),
        pytest.param(
            build_default_scope(SOLD_WINES[:6], SOLD_WINES),
            {"format_result": format_text_result},
            ["inconclusive"],
            id="hidden state in text",
        ),
        pytest.param(build_default_scope(DATED_WINES[:6], DATED_WINES), {}, ["inconclusive"], id="hidden past"),
        pytest.param(build_default_scope(WINES[3:9], WINES), {}, ["inconclusive"], id="unlisted field"),
        pytest.param(build_default_scope(WINES[:6], WINES[::-1]), {}, ["inconclusive"], id="ranking"),
    ],
)
async def test_sound_list_is_not_reported(check_list, list_rows, options, statuses):
    recorder = await check_list(list_rows, **options)
    assert (recorder.findings, recorder.statuses) == ([], statuses)


async def test_growing_list_is_not_reported(check_list):
    call_counter = count(20)

    def list_rows(arguments):
        wines = [WINES[index % 2] | {"wineId": index + 1} for index in range(next(call_counter) * 2)]
        return filter_wines(arguments, wines)

    recorder = await check_list(list_rows)
    assert (recorder.findings, recorder.statuses) == ([], ["inconclusive"])
