"""Each fault is planted in a wine cellar's list tool, and must be the only finding. Sound variants must be silent."""

import base64
import json
import random
from datetime import datetime
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.schemas.events import ConversationKind, StartedEvent
from hubbub.schemas.experiments import read_experiment_records
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.registry import load_profiles
from hubbub.suite_files.masking.mask import create_suite_masker
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.probes.experiments.reads.unsafe_integers import round_to_double
from hubbub_workers.probes.experiments.runner import replay_experiments
from tests.support.checks import add_validation, define_tool, raise_tool_error

NAMES = ("Merlot", "Chablis", "Rioja", "Barolo", "Soave", "Tokaji", "Gavi", "Malbec", "Fiano", "Shiraz", "Dao")
WINES = [
    {"wineId": 700 + index, "name": name, "colour": ("red", "white")[index % 2], "price": 9 + index * 7 % 23}
    for index, name in enumerate(NAMES)
]
COLOUR = {"type": "string", "enum": ["red", "white"]}
SORT_KEY = {"type": "string", "enum": ["name", "price"]}
DIRECTION = {"type": "string", "enum": ["asc", "desc"]}


def format_json_result(rows, **envelope):
    return {"data": {"wines": rows}, "meta": envelope}


def format_text_result(rows, **envelope):
    lines = [f"- #{row['wineId']} {row['name']} [{row['colour']}] | price: {row['price']}" for row in rows]
    return "\n".join([*(lines or ["No wines."]), "", *(f"{key}: {value}" for key, value in envelope.items() if value)])


@pytest.fixture
def check_tools(tool_checker):
    async def run_check(*tools):
        recorder = await tool_checker(*(add_validation(*tool) for tool in tools), clients=["spec"])
        recorder.findings = [detection for detection in recorder.detections if detection.severity != "note"]
        recorder.titles = [detection.title for detection in recorder.findings]
        records = read_experiment_records(recorder.traces[0].events).values()
        recorder.statuses = {record.hypothesis.variant: record.result.status for record in records}
        return recorder

    return run_check


def page_by_offset(shift=0, cap=50):
    def list_page(arguments):
        start = max(arguments.get("skip", 0), 0)
        start += shift * (start > 0)
        return WINES[start : start + min(max(arguments.get("pageSize", 5), 1), cap)], {}

    return {"skip": "integer", "pageSize": "integer"}, list_page


def page_by_number(first=1, stride=4, is_clamped=False):
    def list_page(arguments):
        index = max(arguments.get("page", first) - first, 0)
        start = (min(index, 2) if is_clamped else index) * stride
        return WINES[start : start + 4], {"total": len(WINES)}

    return {"page": "integer"}, list_page


def page_by_cursor(shift=0, is_applied=True):
    def list_page(arguments):
        positions = {base64.b64encode(f"p{index}".encode()).decode(): index for index in range(60)}
        start = positions.get(arguments.get("pageToken"), 0) * is_applied
        end = start + min(max(arguments.get("pageSize", 5), 1), 40)
        return WINES[start:end], {"nextPageToken": list(positions)[end + shift] if end < len(WINES) else None}

    return {"pageToken": "string", "pageSize": "integer"}, list_page


def page_from_end(arguments):
    end = len(WINES) - max(arguments.get("offset", 0), 0)
    return WINES[max(end - max(arguments.get("limit", 5), 1), 0) : max(end, 0)], {}


def filter_by_colour(arguments, is_inverted=False):
    colour = arguments.get("colour")
    return [wine for wine in WINES if not colour or (wine["colour"] == colour) != is_inverted], {}


def rank_by_query(arguments):
    return sorted(WINES, key=lambda wine: arguments.get("q", "").lower() not in wine["name"].lower()), {}


def sort_wines(arguments, is_reversed=None):
    is_descending = arguments.get("order") == "desc" if is_reversed is None else is_reversed
    return sorted(WINES, key=lambda wine: wine[arguments.get("sortBy", "wineId")], reverse=is_descending), {}


def page_by_size(first=1):
    def list_page(arguments):
        size = max(arguments.get("perPage", 4), 1)
        start = max(arguments.get("page", 1) - first, 0) * size
        return WINES[start : start + size], {}

    return {"page": {"type": "integer", "minimum": 1}, "perPage": "integer"}, list_page


def sort_one_page(arguments, is_sorted_first=False):
    rows = sort_wines(arguments)[0] if is_sorted_first else WINES
    page = rows[arguments.get("offset", 0) :][: arguments.get("limit", 20)]
    return sorted(page, key=lambda wine: wine[arguments.get("sortBy", "wineId")]), {}


def sort_as_text(arguments):
    rows = [wine | {"price": wine["price"] - 5} for wine in WINES]
    return sorted(rows, key=lambda wine: str(wine[arguments.get("sortBy", "wineId")])), {}


def nest_arguments(group, properties, list_rows):
    schemas = {name: {"type": each} if isinstance(each, str) else each for name, each in properties.items()}
    return {group: {"type": "object", "properties": schemas}}, lambda arguments: list_rows(arguments.get(group, {}))


def list_all(arguments):
    return WINES, {}


RANDOM = random.Random()
SORTING = {"sortBy": SORT_KEY, "order": DIRECTION}
LIST_FAULTS = {
    "ignores `limit`": ({"limit": "integer", "offset": "integer"}, list_all),
    "returns one record more than `limit`": ({"limit": "integer"}, lambda a: (WINES[: a.get("limit", 9) + 1], {})),
    "skips records when paged with `skip`": page_by_offset(shift=1),
    "repeats records when paged with `skip`": page_by_offset(shift=-1),
    "skips records when paged with `page`": page_by_number(stride=5),
    "repeats records when paged with `page`": page_by_number(stride=3),
    "does not advance when paged with `page`": page_by_number(stride=0),
    "skips records when paged with `pageToken`": page_by_cursor(shift=1),
    "repeats records when paged with `pageToken`": page_by_cursor(shift=-1),
    "does not advance when paged with `pageToken`": page_by_cursor(is_applied=False),
    "ignores the filter `colour`": ({"colour": COLOUR}, list_all),
    "ignores the filter `q`": ({"q": "string"}, list_all),
    "ignores the filter `maxPrice`": ({"maxPrice": "number"}, list_all),
    "ignores the filter `where.colour`": ({"where": {"type": "object", "properties": {"colour": COLOUR}}}, list_all),
    "ignores `sortBy`": (SORTING, list_all),
    "ignores `order`": (SORTING, lambda arguments: sort_wines(arguments, is_reversed=False)),
}
SOUND_LISTS = {
    "offset": ("offset", "refuted", *page_by_offset()),
    "capped page size": ("offset", "refuted", *page_by_offset(cap=3)),
    "pages from the end": ("offset", "refuted", {"limit": "integer", "offset": "integer"}, page_from_end),
    "zero-based pages": ("page", "refuted", *page_by_number(first=0)),
    "clamped pages": ("page", "refuted", *page_by_number(is_clamped=True)),
    "opaque cursor": ("cursor", "refuted", *page_by_cursor()),
    "filter": ("filter", "refuted", {"colour": COLOUR}, filter_by_colour),
    "ranking": ("filter", "refuted", {"q": "string"}, rank_by_query),
    "identical data": ("filter", None, {"colour": COLOUR}, lambda _: (WINES[::2], {})),
    "sort": ("direction", "refuted", SORTING, sort_wines),
    "live data": ("offset", "inconclusive", {"offset": "integer"}, lambda _: (RANDOM.sample(WINES, 6), {})),
}


JSON_LIST_CASES = {
    "skips its first page when paged with `page`": (page_by_size(first=0), page_by_size()),
    "repeats records when paged with `paging.pageToken`": [
        nest_arguments("paging", *page_by_cursor(shift)) for shift in (-1, 0)
    ],
    "ignores `options.order`": [
        nest_arguments("options", SORTING, partial(sort_wines, is_reversed=each)) for each in (False, None)
    ],
    "applies `sortBy` only within a page": [
        ({"sortBy": SORT_KEY, "limit": "integer", "offset": "integer"}, partial(sort_one_page, is_sorted_first=each))
        for each in (False, True)
    ],
    "sorts `price` as text": [({"sortBy": SORT_KEY}, sort_rows) for sort_rows in (sort_as_text, sort_wines)],
}
"""A faulty tool and its sound twin, by the title of the finding."""


def define_list_tool(properties, list_rows, format_result=format_json_result):
    def handle_call(arguments):
        rows, envelope = list_rows(arguments)
        return format_result(rows, **envelope)

    return define_tool("browseWines", **properties), handle_call


@pytest.mark.parametrize("format_result", [format_json_result, format_text_result])
@pytest.mark.parametrize("fault", LIST_FAULTS)
async def test_list_fault_is_only_finding(check_tools, fault, format_result):
    recorder = await check_tools(define_list_tool(*LIST_FAULTS[fault], format_result))
    assert [(each.title, each.confidence) for each in recorder.findings] == [(f"browseWines {fault}", "reproduced")]


@pytest.mark.parametrize("format_result", [format_json_result, format_text_result])
@pytest.mark.parametrize("case", SOUND_LISTS)
async def test_sound_list_has_no_finding(check_tools, case, format_result):
    variant, status, *tool = SOUND_LISTS[case]
    RANDOM.seed(0)
    recorder = await check_tools(define_list_tool(*tool, format_result))
    assert (recorder.titles, recorder.statuses.get(variant)) == ([], status)


@pytest.mark.parametrize("fault", JSON_LIST_CASES)
async def test_only_faulty_twin_has_finding(check_tools, fault):
    titles = [(await check_tools(define_list_tool(*twin))).titles for twin in JSON_LIST_CASES[fault]]
    assert titles == [[f"browseWines {fault}"], []]


@pytest.mark.parametrize(("token", "kinds"), [("slug", []), ("alias", ["missing-identifier"])])
async def test_unlabelled_token_is_tried_as_id(check_tools, token, kinds):
    lines = [f"- **{name}** (`{name.lower()}-{token}`)" for name in NAMES]

    def get_wine(arguments):
        return "A dry wine." if arguments["slug"].endswith("-slug") else raise_tool_error("No wine has that slug.")

    recorder = await check_tools(
        (define_tool("listWines"), lambda _: "\n".join(lines)),
        (define_tool("getWine", ["slug"], slug="string"), get_wine),
    )
    assert [finding.kind for finding in recorder.findings] == kinds
    assert ("getWine" in recorder.checked.untested_reasons) == bool(kinds)


@pytest.mark.parametrize(("shift", "status"), [(0, "refuted"), (1, "confirmed")])
async def test_follows_cursor_in_prose(check_tools, shift, status):
    def format_result(rows, nextPageToken):
        return format_text_result(rows) + (f'\nThere are more. Pass pageToken "{nextPageToken}".' * bool(nextPageToken))

    recorder = await check_tools(define_list_tool(*page_by_cursor(shift), format_result))
    assert recorder.statuses["cursor"] == status


async def test_bulleted_summary_is_not_a_record(check_tools):
    def format_result(rows):
        return "\n".join(f"- {line}" for line in (f"Showing {len(rows)}", *(row["name"] for row in rows)))

    recorder = await check_tools(define_list_tool(*page_by_offset(), format_result))
    assert (recorder.titles, recorder.statuses["offset"]) == ([], "inconclusive")


async def test_detects_inverted_filter(check_tools):
    recorder = await check_tools(define_list_tool({"colour": COLOUR}, lambda each: filter_by_colour(each, True)))
    assert recorder.titles == ["browseWines returns the records that do not match `colour`"]


def define_get_tool(wines=WINES, id_type="integer"):
    def get_wine(arguments):
        matches = (wine for wine in wines if wine["wineId"] == arguments["wineId"])
        return next(matches, None) or raise_tool_error(f"No wine has the wineId {arguments['wineId']}.")

    return define_tool("getWine", ["wineId"], wineId=id_type), get_wine


def project_fields(rows, *fields):
    return [{field: row[field] for field in fields} for row in rows], {}


@pytest.mark.parametrize("is_applied", [False, True])
async def test_reads_filter_field_through_get_tool(check_tools, is_applied):
    def list_rows(arguments):
        return project_fields(filter_by_colour(arguments)[0] if is_applied else WINES, "wineId", "name")

    recorder = await check_tools(define_list_tool({"colour": COLOUR}, list_rows), define_get_tool())
    assert recorder.statuses["filter"] == ("refuted" if is_applied else "confirmed")


@pytest.mark.parametrize("fields", [("name",), ("wineId", "name")])
@pytest.mark.parametrize("is_write", [False, True])
async def test_required_id_must_be_returned(check_tools, fields, is_write):
    definition, handler = define_get_tool()
    if is_write:
        definition |= {"name": "uncorkWine", "annotations": {}}
    recorder = await check_tools(define_list_tool({}, lambda _: project_fields(WINES, *fields)), (definition, handler))
    expected = [] if "wineId" in fields else [("missing-identifier", "observed" if is_write else "reproduced")]
    assert [(finding.kind, finding.confidence) for finding in recorder.findings] == expected
    assert "uncorkWine" not in {call.tool for call in recorder.calls}


async def test_name_that_serves_as_id_is_not_missing(check_tools):
    wines = [{"wineId": name} for name in NAMES]
    list_tool = define_list_tool({}, lambda _: project_fields(WINES, "name"))
    recorder = await check_tools(list_tool, define_get_tool(wines, "string"))
    assert recorder.titles == []


@pytest.mark.parametrize(("convert", "id_type"), [(int, "integer"), (str, "integer"), (str, "string")])
async def test_id_must_survive_javascript(check_tools, convert, id_type):
    wines = [wine | {"wineId": wine["wineId"] * 2**51 + 1} for wine in WINES]
    listed = [wine | {"wineId": convert(wine["wineId"])} for wine in wines]
    get_tool = define_get_tool(wines if id_type == "integer" else listed, id_type)
    recorder = await check_tools(define_list_tool({}, lambda _: (listed, {})), get_tool)
    expected = [("unsafe-integer", "reproduced")] if id_type == "integer" else []
    assert [(finding.kind, finding.confidence) for finding in recorder.findings] == expected


@settings(max_examples=50, derandomize=True)
@given(st.integers(-(2**53), 2**53))
def test_double_preserves_safe_integers(value):
    assert (round_to_double(value), round_to_double(2**53 + 1)) == (value, 2**53)


@pytest.mark.parametrize(
    ("date_format", "description", "error", "is_reported"),
    [
        ("%d.%m.%Y", "", "Bad request", True),
        ("%d.%m.%Y", "", "cannot parse {}", True),
        ("%d.%m.%Y", "As DD.MM.YYYY.", "Invalid openedOn", False),
        ("%d.%m.%Y", "", "openedOn is written like 31.12.2020", False),
        ("%Y-%m-%d", "", "Invalid openedOn", False),
    ],
)
async def test_unconventional_format_must_be_stated(check_tools, date_format, description, error, is_reported):
    def count_bottles(arguments):
        try:
            return {"year": datetime.strptime(arguments["openedOn"], date_format).year}
        except ValueError:
            raise_tool_error(error.format(arguments["openedOn"]))

    definition = define_tool("countBottles", ["openedOn"], openedOn={"type": "string", "description": description})
    recorder = await check_tools((definition, count_bottles))
    assert recorder.titles == ["countBottles needs `openedOn` as DD.MM.YYYY, and does not say so"] * is_reported


@pytest.mark.parametrize(
    ("fields", "is_reported"),
    [
        ({"apiKey": "q8Zr41mKx07TtLw2"}, True),
        ({"passwordHash": "$2b$12$q8Zr41mKx07TtLw2"}, True),
        ({"database": "postgres://app:q8Zr41mK@db/app"}, True),
        ({"apiKey": "***", "password": "[redacted]", "clientSecret": "CELLAR_SECRET"}, False),
        ({"nextPageToken": "q8Zr41mKx07TtLw2", "publicKey": "q8Zr41mKx07TtLw2", "token": "0x41aa07"}, False),
    ],
)
@pytest.mark.parametrize("format_result", [dict, lambda fields: "\n".join(f"{k}: {v}" for k, v in fields.items())])
async def test_result_must_hold_no_credential(check_tools, fields, is_reported, format_result):
    recorder = await check_tools((define_tool("getCellar"), lambda _: format_result(fields)))
    assert recorder.problems == ({("internal-leak", "getCellar")} if is_reported else set())
    assert "q8Zr41mK" not in json.dumps([finding.to_stored_json() for finding in recorder.findings])


async def test_limit_per_page_is_not_a_limit_on_a_field_named_pages(check_tools):
    definition = define_tool("listWines", limit={"type": "integer", "description": "Results per page."})
    recorder = await check_tools((definition, lambda _: {"wines": [wine | {"pages": 2} for wine in WINES]}))
    assert recorder.titles == ["listWines ignores `limit`"]


async def replay_hypotheses(suite, hypotheses):
    trace = Trace()
    trace.add_event(StartedEvent(kind=ConversationKind.REPLAY, clients=["spec"]))
    async with NetworkContext(mask=create_suite_masker(suite)) as network:
        await replay_experiments(suite, load_profiles()["spec"], hypotheses, network=network, trace=trace)
    return [record.result.status for record in read_experiment_records(trace.events).values()], trace


@pytest.mark.parametrize(("echo", "status"), [("Bearer k7-cellar-0451", "confirmed"), ("Bearer ***", "refuted")])
async def test_supplied_credential_differs_from_redaction(check_tools, fake_server, echo, status):
    recorder = await check_tools((define_tool("whoAmI"), lambda _: {"request": {"header": echo}}))
    [record] = read_experiment_records(recorder.traces[0].events).values()
    server = Server(url=fake_server.url, headers={"Authorization": "Bearer k7-cellar-0451"})
    statuses, trace = await replay_hypotheses(Suite(project="test", server=server), [record.hypothesis])
    assert statuses == [status]
    assert "k7-cellar-0451" not in str(trace.events)


async def test_replay_confirms_fault_and_refutes_fix(check_tools):
    faulty = await check_tools(define_list_tool({"colour": COLOUR}, list_all))
    hypotheses = faulty.findings[0].hypotheses
    assert (await replay_hypotheses(faulty.suite, hypotheses))[0] == ["confirmed"]
    await check_tools(define_list_tool({"colour": COLOUR}, filter_by_colour))
    assert (await replay_hypotheses(faulty.suite, hypotheses))[0] == ["refuted"]
    await check_tools(define_list_tool({"colour": COLOUR}, lambda _: ([], {})))
    assert (await replay_hypotheses(faulty.suite, hypotheses))[0] == ["inconclusive"]
