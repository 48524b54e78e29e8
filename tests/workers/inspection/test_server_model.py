import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.records import find_id_field, read_record, read_record_list, read_records
from hubbub_workers.inspection.server_model import FieldLink, ServerModel

BOOKS = [{"id": "B-1", "title": "Emma", "state": "lent"}, {"id": "B-2", "title": "Kim", "state": "in"}]


def build_call(data, tool="list_books"):
    content = [{"type": "text", "text": data if isinstance(data, str) else json.dumps(data)}]
    return ToolCallEvent(tool=tool, arguments={}, origin="probe", status="ok", result={"content": content})


def build_tool(name, *required, **fields):
    schema = {"type": "object", "properties": {argument: {} for argument in required}, "required": list(required)}
    return {"name": name, "inputSchema": schema, **fields}


@pytest.mark.parametrize(
    "data",
    [
        BOOKS,
        {"warnings": [], "tags": ["a", "b", "c"], "data": {"items": BOOKS}},
        {"edges": [{"cursor": "x", "node": book} for book in BOOKS]},
        f"Found 2 books:\n```json\n{json.dumps(BOOKS, indent=2)}\n```",
        "| id | title | state |\n|---|---|---|\n| B-1 | Emma | lent |\n| B-2 | Kim | in |",
        "2 books\n\nid: B-1\ntitle: Emma\nstate: lent\n\nid: B-2\ntitle: Kim\nstate: in\n\nTotal: 2",
        "1. Emma (id: B-1, state: lent)\n2. Kim (id: B-2, state: in)",
        "## Emma\n- **id**: B-1\n- **state:** lent\n\n## Kim\n- **id**: B-2\n- **state:** in",
        "Books:\n[B-1] Emma | state: lent\n[B-2] Kim | state: in",
        "id=B-1 title=Emma state=lent\nid=B-2 title=Kim state=in",
    ],
)
def test_reads_records_in_each_result_style(data):
    records = read_records(build_call(data))
    assert [(record["id"], record["state"]) for record in records] == [("B-1", "lent"), ("B-2", "in")]


@pytest.mark.parametrize(
    "data",
    [
        BOOKS[0],
        {"success": True, "book": BOOKS[0]},
        {"ok": True, "data": {"book": BOOKS[0]}, "meta": {"requestId": "r-7"}},
        BOOKS[0] | {"loans": [{"id": 1}]},
        "- id: B-1\n- state: lent",
        "# Emma\n\nid: B-1\n\n## Summary\n\nA comedy of manners.",
    ],
)
def test_reads_single_record(data):
    assert [record["id"] for record in read_records(build_call(data))] == ["B-1"]


@pytest.mark.parametrize("tags", [[], ["classic"]])
def test_list_of_scalars_is_an_attribute_only_in_a_record(tags):
    book = {"book_id": 1, "title": "Emma", "state": "in", "year": 1815, "tags": tags}
    page = {"shelf_id": 1, "total": 9, "offset": 0, "has_more": True, "tags": tags}
    assert read_records(build_call(book)) == [book]
    assert len(read_records(build_call(page))) == len(tags)


def test_envelope_has_values_outside_list():
    record_list = read_record_list(build_call({"books": BOOKS, "page": {"next": "abc"}}))
    assert (record_list.key, record_list.envelope) == ("books", {"page.next": "abc"})


def test_own_id_takes_precedence_over_foreign_key():
    assert find_id_field([{"authorId": 1, "bookId": 5}, {"authorId": 2, "bookId": 6}], "book") == "bookId"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"\n\n|:[]{}()#=, ", "- ", "1. ", "---", "id", "B-1", "## ", ": "])).map("".join))
def test_any_text_gives_only_objects(text):
    call = build_call(text)
    assert all(isinstance(record, dict) for record in [*read_records(call), read_record(call) or {}])


@pytest.mark.parametrize(
    ("name", "required", "operation", "entity"),
    [
        ("searchBooks", (), "list", "book"),
        ("books.list", (), "list", "book"),
        ("get_book_by_id", ("id",), "get", "book"),
        ("library_add_book", ("title",), "create", "book"),
        ("create_post", ("title",), "create", "post"),
        ("post_delete", ("id",), "delete", "post"),
        ("list_posts", (), "list", "post"),
        ("editPurchaseOrder", ("orderId",), "update", "purchase_order"),
        ("loan_details", ("loan_no",), "other", "loan"),
        ("comment_on_loan", ("text",), "other", "comment"),
        ("renew_loan", ("loan_id",), "other", "loan"),
    ],
)
def test_infers_operation_and_entity_from_name(name, required, operation, entity):
    tool = ServerModel([build_tool(name, *required)]).tools[name]
    assert (tool.operation, tool.entity) == (operation, entity)


def test_links_result_fields_to_arguments_of_same_entity():
    tools = [build_tool("get_books"), build_tool("list_members"), build_tool("delete_book", "bookId")]
    model = ServerModel(tools, [build_call(BOOKS, "get_books"), build_call([{"id": "M-1"}], "list_members")])
    assert model.tools["get_books"].operation == "list"
    assert model.tools["delete_book"].id_argument == "bookId"
    assert model.find_producers("delete_book", "bookId") == [FieldLink("get_books", "id", "delete_book", "bookId")]
    assert model.find_argument_values("delete_book", "bookId") == ["B-1", "B-2"]
