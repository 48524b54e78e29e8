"""Where a server can create records, write probes change only those that the check created."""

import copy
from itertools import count

import pytest

from tests.support.checks import add_validation, define_tool, raise_tool_error

LOAN_ID = {"type": "integer", "minimum": 1}
LOAN_IDS = {"type": "array", "items": LOAN_ID}
LOAN_CHANGES = {"type": "array", "items": {"type": "object", "properties": {"id": LOAN_ID}, "required": ["id"]}}
ACTION = {"type": "string", "enum": ["delete", "update", "create"]}
EXISTING_LOANS = {
    loan_id: {"id": loan_id, "title": title, "days": 14, "state": state}
    for loan_id, title, state in [(1, "Emma", "open"), (2, "Kim", "closed"), (987_654, "Ulysses", "open")]
}


class Library:
    def __init__(self):
        self.loans = copy.deepcopy(EXISTING_LOANS)
        self.loan_ids = count(40)

    def get_loan(self, loan_id):
        return self.loans.get(loan_id) or raise_tool_error(f"No loan has the id {loan_id}. Use list_loans.")

    def create_loan(self, arguments):
        loan_id = next(self.loan_ids)
        fields = {name: arguments[name] for name in ("title", "days") if name in arguments}
        self.loans[loan_id] = {"id": loan_id, "title": "", "days": 14, "state": "open"} | fields
        return self.loans[loan_id]

    def update_loans(self, loan_ids, **fields):
        for loan in list(map(self.get_loan, loan_ids)):
            loan |= fields
        return "Saved."

    def delete_loans(self, loan_ids):
        for loan in list(map(self.get_loan, loan_ids)):
            del self.loans[loan["id"]]
        return "Deleted."

    def reopen_loan(self, arguments):
        if self.get_loan(arguments["loan_id"])["state"] != "closed":
            raise_tool_error("That loan is not closed.")
        return self.update_loans([arguments["loan_id"]], state="open")

    def manage_loan(self, arguments):
        if arguments["action"] == "create":
            return self.create_loan(arguments)
        if arguments["action"] == "delete":
            return self.delete_loans([arguments.get("id")])
        return self.update_loans([arguments.get("id")], **{key: arguments[key] for key in {"title"} & set(arguments)})

    def define_read_tools(self):
        """The list omits the loan whose id the unknown-id probe uses."""
        return [
            (
                define_tool("list_loans"),
                lambda _: {"loans": [each for each in self.loans.values() if each["id"] < 999]},
            ),
            add_validation(define_tool("get_loan", ["id"], id=LOAN_ID), lambda each: self.get_loan(each["id"])),
        ]


def define_write_tool(name, handler, required=(), /, **properties):
    definition = define_tool(name, required, **properties) | {"description": "Lends."}
    return add_validation(definition | {"annotations": {"readOnlyHint": False}}, handler)


def define_change_tools(library):
    def extend_loan(arguments):
        return library.update_loans([arguments.get("loan_id")], days=28)

    def close_loan(arguments):
        return library.update_loans([arguments["loan_id"]], state="closed")

    def update_loans(arguments):
        return library.update_loans([change["id"] for change in arguments["changes"]], days=7)

    return [
        define_write_tool("extend_loan", extend_loan, loan_id=LOAN_ID),
        define_write_tool("close_loan", close_loan, ["loan_id"], loan_id=LOAN_ID),
        define_write_tool("reopen_loan", library.reopen_loan, ["loan_id"], loan_id=LOAN_ID),
        define_write_tool("update_loans", update_loans, ["changes"], changes=LOAN_CHANGES),
        define_write_tool("remove_items", lambda each: library.delete_loans(each["ids"]), ["ids"], ids=LOAN_IDS),
    ]


@pytest.fixture
def check_library(tool_checker):
    async def run_check(library, *tools, **options):
        return await tool_checker(
            *library.define_read_tools(), *tools, server={"probe_writes": "allow"}, clients=["spec"], **options
        )

    return run_check


def get_existing_loans(library):
    return {loan_id: library.loans.get(loan_id) for loan_id in EXISTING_LOANS}


@pytest.mark.parametrize(
    ("create_tool", "properties"),
    [
        ("submit_loan", {"title": "string", "days": "integer", "is_gift": "boolean"}),
        ("create_loan", {"days": "integer"}),
        ("issue_loan", {"title": "string"}),
    ],
)
async def test_each_tool_works_on_a_record_that_the_check_created(check_library, create_tool, properties):
    library = Library()
    creator = define_write_tool(create_tool, library.create_loan, list(properties), **properties)
    recorder = await check_library(library, *define_change_tools(library), creator)
    assert get_existing_loans(library) == EXISTING_LOANS
    assert recorder.checked.untested_reasons == {}


async def test_a_tool_is_untested_if_the_new_record_has_no_known_id(check_library):
    library = Library()
    creator = define_write_tool("create_loan", lambda each: library.create_loan(each) and "Done.", days="integer")
    recorder = await check_library(library, creator, define_change_tools(library)[1])
    assert get_existing_loans(library) == EXISTING_LOANS
    assert "existing record" in recorder.checked.untested_reasons["close_loan"]


@pytest.mark.parametrize("existing_loans", [EXISTING_LOANS, {}])
async def test_a_bulk_delete_is_called_only_if_no_record_existed(check_library, existing_loans):
    library = Library()
    library.loans = copy.deepcopy(existing_loans)
    definition, clear_loans = define_write_tool("clear_loans", lambda _: library.delete_loans(list(library.loans)))
    recorder = await check_library(
        library,
        define_write_tool("create_loan", library.create_loan, ["title"], title="string"),
        (definition, clear_loans),
        (definition | {"name": "clear_shelf", "description": "Removes every loan from the shelf."}, clear_loans),
    )
    assert library.loans.items() >= existing_loans.items()
    assert ("clear_loans" in recorder.checked.untested_reasons) == bool(existing_loans)


async def test_variants_of_a_fixed_call_do_not_use_its_record(check_library):
    def update_loan(arguments):
        return library.update_loans([arguments["id"]], title=arguments["title"])

    library = Library()
    await check_library(
        library,
        define_write_tool("create_loan", library.create_loan, ["title"], title="string"),
        define_write_tool("update_loan", update_loan, ["id", "title"], id=LOAN_ID, title="string"),
        calls=[{"tool": "update_loan", "arguments": {"id": 1, "title": "Emma"}}],
    )
    assert get_existing_loans(library) == EXISTING_LOANS


def wrap_tool(definition, handler):
    schema = {"type": "object", "properties": {"params": definition["inputSchema"]}, "required": ["params"]}
    return add_validation(definition | {"inputSchema": schema}, lambda arguments: handler(arguments["params"]))


async def test_arguments_inside_a_params_object_are_tested(tool_checker, monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.experiments.writes.record_store.VISIBILITY_TIMEOUT_SECONDS", 0.1)
    library = Library()
    (_, list_loans), get_tool = library.define_read_tools()
    tools = [
        (define_tool("list_loans", state={"type": "string", "enum": ["open", "closed"]}), list_loans),
        get_tool,
        define_write_tool("create_loan", library.create_loan, ["title"], title="string"),
        define_write_tool(
            "close_loan", lambda each: library.get_loan(each["id"]) and "It is closed.", ["id"], id=LOAN_ID
        ),
        define_write_tool("delete_loan", lambda each: library.delete_loans([each["id"]]), ["id"], id=LOAN_ID),
    ]
    recorder = await tool_checker(
        *(wrap_tool(*tool) for tool in tools), server={"probe_writes": "allow"}, clients=["spec"]
    )
    assert get_existing_loans(library) == EXISTING_LOANS
    assert {each.title for each in recorder.detections if each.hypotheses} == {
        "list_loans ignores the filter `params.state`",
        "close_loan reports a change that it does not store",
    }


async def test_an_upsert_does_not_overwrite_an_existing_key(tool_checker):
    values = {"theme": "dark", "region": "north"}

    def set_value(arguments):
        values[arguments["key"]] = arguments["text"]
        return "Saved."

    def delete_value(arguments):
        return "Deleted." if values.pop(arguments["key"], None) else raise_tool_error("No value has that key.")

    recorder = await tool_checker(
        (define_tool("list_values"), lambda _: {"values": [{"key": key, "text": values[key]} for key in values]}),
        define_write_tool("set_value", set_value, ["key", "text"], key="string", text="string"),
        define_write_tool("delete_value", delete_value, ["key"], key="string"),
        server={"probe_writes": "allow"},
        clients=["spec"],
    )
    assert (values["theme"], values["region"], recorder.checked.untested_reasons) == ("dark", "north", {})


@pytest.mark.parametrize(("ignored_action", "titles"), [(None, []), ("update", ["manage_loan does not store `title`"])])
async def test_each_action_of_a_tool_is_tested_on_its_own_record(check_library, monkeypatch, ignored_action, titles):
    def manage_loan(arguments):
        is_ignored = arguments["action"] == ignored_action
        return library.manage_loan({key: arguments[key] for key in arguments if not (is_ignored and key == "title")})

    monkeypatch.setattr("hubbub_workers.probes.experiments.writes.record_store.VISIBILITY_TIMEOUT_SECONDS", 0.1)
    library = Library()
    days = {"type": "integer", "description": "Only for create."}
    tool = define_write_tool(
        "manage_loan", manage_loan, ["action"], action=ACTION, id=LOAN_ID, title="string", days=days
    )
    recorder = await check_library(library, tool)
    assert get_existing_loans(library) == EXISTING_LOANS
    assert [each.title for each in recorder.get_detections("write-mismatch")] == titles
