"""`hubbub pin`, the API and the dashboard's buttons."""

import json

import pytest

from hubbub.suite_files.loader import dump_suite, load_suite
from tests.support.browser import find_accessibility_violations
from tests.support.dashboard import click_and_navigate
from tests.support.runs import PERSONA, build_suite
from tests.support.service import ADMIN_TOKEN

TOOL_SUBSET = {"tools": ["get_order", "list_orders", "search_orders", "track_parcel"]}
SEARCH_CALL = {"tool": "search_orders", "arguments": {"query": "ORD-1042"}}
GOALS = [
    {"want": "Find it", "expect": {"calls": ["search_orders"]}},
    {"want": "List them", "expect": {"calls": ["list_orders"]}},
    {"want": "Be quick", "expect": {"max_tokens": 1}},
]


@pytest.fixture
def run_command(cli, tmp_path, monkeypatch):
    """Write hubbub.yaml in the working directory, run a command on it, and return the report."""
    monkeypatch.chdir(tmp_path)

    def run(command, server, *flags, **fields):
        (tmp_path / "hubbub.yaml").write_text("# Ours\n" + dump_suite(build_suite(server, max_turns=1, **fields)))
        return json.loads(cli(command, "--json", "-", *flags).out)

    return run


def get_finding_id(report, kind):
    return next(item["id"] for item in report["findings"] if item["kind"] == kind)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("error-without-flag", "error-as-success"),
        ("optional-is-required", "valid-input-rejected"),
        ("crash-on-accents", "server-crash"),
    ],
)
def test_a_pinned_finding_fails_until_the_server_is_fixed(run_command, cli, store_server, fault, kind):
    finding_id = get_finding_id(run_command("check", store_server.build_stdio_server(fault, **TOOL_SUBSET)), kind)
    assert "Added to hubbub.yaml" in cli("pin", finding_id[:8]).out
    assert "has this check already" in cli("pin", finding_id).out
    cases = json.loads(cli("check", "--json", "-").out)["gate"]["cases"]
    assert [case["status"] for case in cases if case["group"] == "call"] == ["failed"]
    assert cli("check", "hubbub.yaml", "--", *store_server.build_command()).status == 0


def test_a_call_that_may_write_is_pinned_only_on_request(run_command, cli, store_server, tmp_path):
    finding_id = get_finding_id(
        run_command("check", store_server.build_stdio_server("crash-on-cancel", probe_writes="allow")), "server-crash"
    )
    rejected = cli("pin", finding_id)
    assert (rejected.status, load_suite(tmp_path / "hubbub.yaml").calls) == (2, [])
    assert "cancel_order may write" in rejected.err
    assert cli("pin", finding_id, "--allow-writes").status == 0
    assert load_suite(tmp_path / "hubbub.yaml").calls[-1].tool == "cancel_order"


def test_a_conversation_becomes_a_prompt_with_the_expected_calls(run_command, cli, store_server, model, tmp_path):
    report = run_command("run", store_server.build_stdio_server(**TOOL_SUBSET), personas=[PERSONA | {"goals": GOALS}])
    met, missed, unclear = (conversation["id"] for conversation in report["conversations"])
    assert "name them with --call" in cli("pin", unclear).err
    assert "did you mean 'get_order'" in cli("pin", unclear, "--call", "get_ordr").err
    assert "--call takes a tool's name" in cli("pin", unclear, "--call", "get_order=[1]").err
    assert "calls: [list_orders]" in cli("pin", get_finding_id(report, "wrong-tool"), "--print").out
    for arguments in ([met], [missed], [unclear, "--call", 'get_order={"order_id": "A"}'], [unclear, "--no-call"]):
        assert cli("pin", *arguments).status == 0
    prompts = load_suite(tmp_path / "hubbub.yaml").model_dump(exclude_defaults=True)["prompts"]
    assert {prompt["say"] for prompt in prompts} == {"Where is my order ORD-1042?"}
    explicit_call = {"tool": "get_order", "arguments": {"order_id": "A"}}
    assert [prompt["calls"] for prompt in prompts] == [[SEARCH_CALL], [{"tool": "list_orders"}], [explicit_call], []]
    (tmp_path / "other.yaml").write_text("project: other\n")
    assert "belongs to the project store" in cli("pin", met, "other.yaml").err


def test_pinning_through_a_service_to_a_file_or_the_project(
    service, run_command, cli, store_server, monkeypatch, tmp_path
):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    service_flags = ("--service", service.url)
    finding_id = get_finding_id(
        run_command("check", store_server.start_http_server("error-without-flag", **TOOL_SUBSET), *service_flags),
        "error-as-success",
    )
    assert cli("pin", finding_id, *service_flags).status == 0
    assert service.api.get("/projects/store/options").json()["calls"] == []
    assert "Added to the project store" in cli("pin", f"store/{finding_id}", "--stored", *service_flags).out
    assert service.api.post("/projects/store/pins", json={"source": finding_id}).json() == {"calls": [], "prompts": []}
    stored = service.api.get("/projects/store/options").json()["calls"]
    assert stored == load_suite(tmp_path / "hubbub.yaml").model_dump()["calls"]
    assert service.complete_run("store", kind="check")["verdict"] == "fail"
    assert service.api.post(service.save_project("other") + "/pins", json={"source": finding_id}).status_code == 404


def test_pinning_from_the_dashboard(service, dashboard_opener, store_server, model):
    server = store_server.start_http_server("error-without-flag", **TOOL_SUBSET)
    path = service.save_project(server=server, personas=[PERSONA | {"goals": GOALS[2:]}], max_turns=1)
    service.complete_run()
    report = service.api.get(f"{path}/runs/1/report").json()
    page = dashboard_opener(service, f"/p/shop/findings/{get_finding_id(report, 'error-as-success')}")
    click_and_navigate(page, "Pin as a check")
    click_and_navigate(page, "Add to the project")
    assert "Pinned." in page.get_by_role("status").first.inner_text()

    page.goto(f"/p/shop/conversations/{report['conversations'][0]['id']}")
    click_and_navigate(page, "Pin as a check")
    with page.expect_navigation():
        page.get_by_label("should cause").select_option(label="A call to get_order")
    assert find_accessibility_violations(page) == []
    click_and_navigate(page, "Add to the project")
    options = service.api.get(f"{path}/options").json()
    assert (options["calls"][0]["expect"], options["prompts"][0]["calls"][0]["tool"]) == ("error", "get_order")

    page.goto("/p/shop/runs/1")
    page.get_by_label("More actions").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download traces").click()
    assert download.value.path().read_bytes() == service.api.get(f"{path}/runs/1/traces").content
