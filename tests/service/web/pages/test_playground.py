import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from hubbub.web.views.tool_form import build_tool_form_fields, can_fields_represent
from tests.support.browser import find_page_problems
from tests.support.dashboard import click_and_navigate, wait_until_static
from tests.support.runs import wait_until


def test_manual_call_uses_schema_types_and_client_profile_and_confirms_writes(store_server, service, dashboard_opener):
    service.save_project(server=store_server.start_http_server("answer-only-structured"))
    service.complete_run(kind="check")
    page = dashboard_opener(service, "/p/shop/playground?tool=list_orders")
    page.get_by_label("status").select_option("open")
    page.get_by_label("limit").fill("2")
    page.get_by_label("Client").select_option("claude-desktop")
    click_and_navigate(page, "Call")
    wait_until_static(page)
    assert store_server.get_received_params("tools/call")[-1]["arguments"] == {"status": "open", "limit": 2}
    expect(page.locator(".step del")).to_contain_text("ORD-1040")
    expect(page.get_by_label("limit")).to_have_value("2")
    page.get_by_label("Raw JSON-RPC").check()
    expect(page.get_by_text("tools/call", exact=True)).to_be_visible()

    with page.expect_navigation():
        page.locator("select[name=tool]").select_option("cancel_order")
    csrf = page.locator("[name=csrf]").first.input_value()
    unconfirmed = {"csrf": csrf, "tool": "cancel_order", "client": "spec", "argument-0": "ORD-1040"}
    assert page.request.post("/p/shop/playground", form=unconfirmed).status == 422
    page.get_by_label("order_id").fill("ORD-1040")
    page.get_by_label("Call it anyway").check()
    click_and_navigate(page, "Call")
    expect(page.locator(".step")).to_contain_text("cancelled")
    assert store_server.get_called_tools().count("cancel_order") == 1
    assert service.api.get("/projects/shop/server").json()["writes"] == "deny"


def test_manual_call_reports_hidden_tools_keeps_json_and_can_be_cancelled(store_server, service, dashboard_opener):
    service.save_project(server=store_server.start_http_server("with-wait", "paged-tool-list"))
    service.wait_for_values(
        f"/projects/shop/jobs/{service.api.post('/projects/shop/server/tests').json()['id']}", status="ended"
    )
    page = dashboard_opener(service, "/p/shop/playground?tool=wait&client=gemini-cli")
    page.get_by_text("Arguments as JSON").click()
    page.locator("[name=json]").fill('{"ms": 3600000, "note": ""}')
    click_and_navigate(page, "Call")
    expect(page.locator("main")).to_contain_text("does not offer this tool")
    expect(page.get_by_role("heading", name="Result · Gemini CLI")).to_be_visible()
    assert store_server.get_called_tools() == []
    assert find_page_problems(page) == []

    expect(page.locator("[name=json]")).to_have_value('{"ms": 3600000, "note": ""}')
    page.locator("[name=json]").fill('{"ms": 3600000}')
    page.get_by_label("Client").select_option("spec")
    click_and_navigate(page, "Call")
    wait_until(store_server.get_called_tools)
    expect(page.get_by_role("spinbutton")).to_have_value("3600000")
    click_and_navigate(page, "Cancel the call")
    expect(page.locator("main")).to_contain_text("was cancelled. The server may have received it")
    assert find_page_problems(page) == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"text": "a b", "count": 0, "flag": False, "items": ""}, True),
        ({"text": ""}, False),
        ({"text": "a\nb"}, False),
        ({"text": None}, False),
        ({"count": "1"}, False),
        ({"flag": 1}, False),
        ({"unknown": 1}, False),
    ],
)
def test_fields_represent_only_arguments_that_they_would_submit_unchanged(arguments, expected):
    types = {"text": "string", "count": "integer", "flag": "boolean", "items": "array"}
    fields = build_tool_form_fields({"inputSchema": {"properties": {name: {"type": types[name]} for name in types}}})
    assert can_fields_represent(fields, arguments) is expected


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": ["integer", "null"]}, "7", 7),
        ({"type": "number"}, ".5", 0.5),
        ({"type": "integer"}, "007", 7),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "true", "true"),
        ({"type": "boolean"}, "false", False),
        ({"$ref": "#/$defs/size"}, '"large"', "large"),
        ({"type": "array"}, "[1]", [1]),
    ],
)
def test_submitted_text_is_parsed_to_the_parameter_type(schema, typed, value):
    tool = {"inputSchema": {"properties": {"it": schema}, "$defs": {"size": {"enum": ["small", "large"]}}}}
    [parameter] = build_tool_form_fields(tool)
    assert repr(parameter.parse_value(typed)) == repr(value)


KEYWORDS = st.sampled_from(["type", "enum", "anyOf", "$ref", "$defs", "required", "properties", "description"])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["string", "null", "#/$defs/type"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
)


@given(st.dictionaries(st.text(max_size=2), JSON_VALUES, max_size=3), st.dictionaries(KEYWORDS, JSON_VALUES))
def test_any_schema_gets_a_field_for_each_property(properties, other_keywords):
    parameters = build_tool_form_fields({"inputSchema": other_keywords | {"properties": properties}})
    assert [parameter.name for parameter in parameters] == list(properties)
