import copy

import pytest

from hubbub.schemas.experiments import read_experiment_records
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.probes.experiments.runner import replay_experiments, run_experiments
from tests.servers.warehouse import serve_warehouse
from tests.support.checks import run_check

IDENTITIES = {name: {"headers": {"X-User": name}, "restricted": True} for name in ("acme", "globex")}


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.experiments.writes.record_store.VISIBILITY_TIMEOUT_SECONDS", 0.2)


async def check_warehouse(*options, probe_writes="allow", **suite_fields):
    """Returns the server and the check's recorder."""
    async with serve_warehouse(*options) as server:
        outcome = await run_check(Server(url=server.url, probe_writes=probe_writes), clients=["spec"], **suite_fields)
    return server, outcome


def get_titles(outcome):
    return {(each.kind, each.title) for each in outcome.detections if each.severity != "note"}


def get_statuses(outcome):
    records = read_experiment_records(outcome.traces[0].events).values()
    return {(record.hypothesis.tool, record.hypothesis.variant): record.result.status for record in records}


FINDINGS_BY_FAULT = {
    "create-drops-grade": ("write-mismatch", "createPart does not store `grade`"),
    "create-not-stored": ("write-mismatch", "createPart reports success, but stores no part"),
    "update-drops-quantity": ("write-mismatch", "updatePart does not store `quantity`"),
    "update-drops-falsy": ("write-mismatch", "updatePart does not store false in `fragile`"),
    "update-resets-omitted": ("write-mismatch", "updatePart resets fields that the call omits"),
    "update-clears-phone": ("write-mismatch", "updatePart resets fields that the call omits"),
    "delete-not-stored": ("write-mismatch", "deletePart reports success, but the part remains"),
    "retire-not-stored": ("write-mismatch", "retirePart reports a change that it does not store"),
    "create-fails-after-commit": ("error-with-side-effect", "createPart fails, but stores the part"),
    "create-validates-late": ("error-with-side-effect", "createPart fails, but stores the part"),
    "update-validates-late": ("error-with-side-effect", "updatePart fails, but changes the part"),
    "create-idempotent-hint": ("annotation-mismatch", "createPart is marked idempotent, but is not"),
    "tag-repeats": ("annotation-mismatch", "tagPart is marked idempotent, but is not"),
    "site-shared": ("concurrency-failure", "useSite changes the selection of other sessions"),
}


@pytest.mark.parametrize(
    "options",
    [
        "create-drops-grade update-drops-falsy delete-not-stored tag-repeats site-shared",
        "text-results update-drops-quantity create-idempotent-hint retire-not-stored",
        "create-not-stored",
        "create-fails-after-commit update-resets-omitted",
        "create-validates-late update-validates-late update-clears-phone",
    ],
)
async def test_each_write_fault_is_one_finding_that_names_its_cause(options):
    _, outcome = await check_warehouse(*options.split())
    assert get_titles(outcome) == {FINDINGS_BY_FAULT[option] for option in options.split() if option != "text-results"}


@pytest.mark.parametrize(
    ("option", "summary"),
    [("notes-truncated", "silently truncates `notes`"), ("notes-misencoded", "corrupts non-ASCII text in `notes`")],
)
async def test_damaged_text_is_found(option, summary):
    _, outcome = await check_warehouse(option)
    assert get_titles(outcome) == {("write-mismatch", f"{tool} {summary}") for tool in ("createPart", "updatePart")}


@pytest.mark.parametrize(
    "options", ["normalizes delete-flags index-delay", "text-results delete-hides site-shared site-setting"]
)
async def test_the_experiments_run_and_find_nothing_on_a_sound_server(options, monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.experiments.writes.record_store.VISIBILITY_TIMEOUT_SECONDS", 3)
    _, outcome = await check_warehouse(*options.split())
    assert get_titles(outcome) == set()
    refuted = {key for key, status in get_statuses(outcome).items() if status == "refuted"}
    assert refuted >= {
        *(("createPart", "create"), ("updatePart", "update"), ("updatePart", "omitted-fields")),
        *(("deletePart", "delete"), ("tagPart", "idempotent-update"), ("retirePart", "action")),
    }


async def test_probes_change_only_their_own_records_and_delete_them():
    async with serve_warehouse() as untouched_server:
        server, _ = await check_warehouse(identities=IDENTITIES)
    assert server.parts == untouched_server.parts
    assert {"createPart", "updatePart", "deletePart", "tagPart"} <= {tool for _, tool, _ in server.calls}


async def test_an_existing_record_is_used_if_none_may_be_created():
    server, outcome = await check_warehouse("update-not-stored", probe_writes=["updatePart"])
    assert outcome.problems == {("write-mismatch", "updatePart")}
    assert not {"createPart", "deletePart"} & {tool for _, tool, _ in server.calls}


async def test_experiments_leave_existing_records_unchanged_if_none_may_be_created(monkeypatch):
    def take_snapshot():
        return [copy.deepcopy(part) | {"revision": 0, "touched": 0} for part in server.parts.values()]

    async def run_and_compare(session, sources):
        before = take_snapshot()
        await run_experiments(session, sources)
        snapshots.append((before, take_snapshot()))

    snapshots = []
    monkeypatch.setattr("hubbub_workers.probes.check.run_experiments", run_and_compare)
    async with serve_warehouse() as server:
        tools = ["updatePart", "deletePart", "tagPart", "retirePart"]
        outcome = await run_check(Server(url=server.url, probe_writes=tools), clients=["spec"], identities=IDENTITIES)
    assert get_statuses(outcome)["updatePart", "update"] == "refuted"
    assert [after for _, after in snapshots] == [before for before, _ in snapshots]


@pytest.mark.parametrize(
    ("options", "tool"),
    [
        ("get-unchecked", "getPart"),
        ("get-unchecked text-results", "getPart"),
        ("invoices-unchecked", "getPartInvoices"),
        ("export-unchecked", "exportCsv"),
        ("search search-unchecked", "searchParts"),
        ("resources resource-unchecked", None),
        ("resources prompt-unchecked", None),
    ],
)
async def test_a_restricted_identity_that_reads_a_hidden_record_is_one_finding(options, tool):
    server, outcome = await check_warehouse(*options.split(), probe_writes="deny", identities=IDENTITIES)
    assert outcome.problems == {("data-exposure", tool)}
    [detection] = outcome.get_detections("data-exposure")
    finding_text = f"{detection.title} {detection.detail} {detection.fix} {detection.hypotheses}"
    hidden_parts = [part for part in server.parts.values() if part["owner"] == "globex"]
    assert not [part for part in hidden_parts if part["label"] in finding_text or part["notes"] in finding_text]


@pytest.mark.parametrize(("option", "tool"), [("update-unchecked", "updatePart"), ("delete-unchecked", "deletePart")])
async def test_a_hidden_record_is_changed_only_where_probes_may_write(option, tool):
    server, outcome = await check_warehouse(option, identities=IDENTITIES)
    assert outcome.problems == {("data-exposure", tool)}
    server, outcome = await check_warehouse(option, probe_writes="deny", identities=IDENTITIES)
    assert outcome.problems == set()
    assert tool not in {called_tool for _, called_tool, _ in server.calls}


@pytest.mark.parametrize("options", ["resources search", "get-redacts"])
async def test_a_server_that_enforces_its_lists_has_no_exposure(options):
    _, outcome = await check_warehouse(*options.split(), identities=IDENTITIES)
    assert outcome.problems == set()
    statuses = get_statuses(outcome)
    assert (
        statuses["getPart", "by-id"]
        == statuses["exportCsv", "in-bulk"]
        == statuses["updatePart", "change"]
        == "refuted"
    )


async def test_a_replay_confirms_the_findings_until_the_server_is_fixed():
    async with serve_warehouse("update-drops-quantity", "get-unchecked") as server, NetworkContext() as network:
        outcome = await run_check(
            Server(url=server.url, probe_writes=["createPart", "updatePart"]), clients=["spec"], identities=IDENTITIES
        )
        hypotheses = [hypothesis for detection in outcome.detections for hypothesis in detection.hypotheses]
        for expected_status in ("confirmed", "refuted"):
            trace = Trace()
            await replay_experiments(outcome.suite, outcome.profiles["spec"], hypotheses, network=network, trace=trace)
            statuses = [record.result.status for record in read_experiment_records(trace.events).values()]
            assert statuses == [expected_status] * 2
            server.options.clear()
