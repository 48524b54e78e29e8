"""Calls that write probes withhold, because they could change existing data that no id selects."""

import pytest

from hubbub_workers.probes.arguments.tool_roles import is_named_as_read
from tests.support.checks import ALLOW_WRITES, define_tool, define_writing_tool, raise_tool_error

EXISTING_NOTE = {"id": 1, "title": "Hay", "rank": 0}


class Notebook:
    """Its handlers validate nothing."""

    def __init__(self):
        self.notes = [EXISTING_NOTE]

    def add_note(self, arguments):
        self.notes.append({"id": len(self.notes) + 10, "title": arguments.get("title")})
        return self.notes[-1]

    def clear_notes(self, _):
        self.notes.clear()
        return "Done."

    def list_notes(self, arguments):
        return {"notes": [note for note in self.notes if str(arguments.get("query", "")) in str(note["title"])]}


@pytest.fixture
def notebook():
    return Notebook()


@pytest.fixture
def check_notebook(tool_checker, notebook):
    async def run_check(*tools, list_tool=None):
        list_tool = list_tool or (define_tool("list_notes"), notebook.list_notes)
        creator = (define_writing_tool("add_note", ["title"], title="string"), notebook.add_note)
        return await tool_checker(list_tool, creator, *tools, server=ALLOW_WRITES, clients=["spec"])

    return run_check


@pytest.mark.parametrize(
    "definition",
    [
        define_writing_tool("clear_notes", ["reason"], reason="string"),
        define_writing_tool("clear_notes", ["confirm"], confirm="boolean"),
        define_writing_tool("clear_notes", params={"type": "object", "properties": {"quiet": {"type": "boolean"}}}),
        define_writing_tool("flush_db"),
    ],
)
async def test_a_bulk_delete_is_withheld_whatever_its_arguments(check_notebook, notebook, definition):
    await check_notebook((definition, notebook.clear_notes))
    assert EXISTING_NOTE in notebook.notes


async def test_a_bulk_action_is_withheld_although_the_call_has_the_text_of_another_action(tool_checker, notebook):
    def manage_note(arguments):
        handlers = {"add": notebook.add_note, "list": notebook.list_notes, "clear": notebook.clear_notes}
        return handlers.get(str(arguments.get("action")), lambda _: raise_tool_error("Unknown action."))(arguments)

    action = {"type": "string", "enum": ["add", "list", "clear"]}
    definition = define_writing_tool("manage_note", ["action", "title"], action=action, title="string")
    await tool_checker((definition, manage_note), server=ALLOW_WRITES, clients=["spec"])
    assert EXISTING_NOTE in notebook.notes


async def test_an_empty_search_does_not_show_that_no_record_exists(check_notebook, notebook):
    search_tool = (define_tool("search_notes", ["query"], query="string"), notebook.list_notes)
    await check_notebook((define_writing_tool("clear_notes"), notebook.clear_notes), list_tool=search_tool)
    assert EXISTING_NOTE in notebook.notes


@pytest.mark.parametrize(("text", "is_empty"), [("You have Hay, and 0 drafts.", False), ("No notes found.", True)])
async def test_a_text_list_is_empty_only_if_it_says_nothing_else(check_notebook, notebook, text, is_empty):
    list_tool = (define_tool("list_notes"), lambda _: text)
    await check_notebook((define_writing_tool("clear_notes"), notebook.clear_notes), list_tool=list_tool)
    assert (EXISTING_NOTE not in notebook.notes) == is_empty


async def test_an_unannotated_list_of_all_records_is_called(check_notebook, notebook):
    recorder = await check_notebook((define_tool("get_all_notes") | {"annotations": {}}, notebook.list_notes))
    assert recorder.checked.untested_reasons == {}


async def test_a_tool_that_removes_data_receives_no_other_index(tool_checker, fake_server):
    definition = define_writing_tool("discard_row", ["index"], index="integer")
    await tool_checker((definition, lambda _: raise_tool_error("No such row.")), server=ALLOW_WRITES, clients=["spec"])
    assert ("discard_row", {"index": 0}) not in fake_server.calls


async def test_a_suite_file_is_not_taken_for_a_record_of_the_probes(tool_checker, fake_server):
    await tool_checker(
        (define_tool("list_documents"), lambda _: {"documents": [{"name": "hubbub.yaml"}, {"name": ".hubbub"}]}),
        (define_writing_tool("delete_document", ["name"], name="string"), lambda _: raise_tool_error("Not found.")),
        server=ALLOW_WRITES,
        clients=["spec"],
    )
    assert {str(arguments.get("name")) for _, arguments in fake_server.calls}.isdisjoint({"hubbub.yaml", ".hubbub"})


@pytest.mark.parametrize(
    ("name", "description", "actions", "is_read"),
    [
        ("vault_get_page", "A page.", [], True),
        ("table_schema", "Returns the columns.", [], True),
        ("dump_schema", "Dumps the schema to a file.", [], False),
        ("empty_list", "Empties a list.", [], False),
        ("list_manager", "Manages lists.", ["show", "delete"], False),
    ],
)
def test_a_noun_such_as_list_does_not_make_a_tool_a_read(name, description, actions, is_read):
    tool = define_tool(name, action={"enum": actions}) | {"description": description, "annotations": {}}
    assert is_named_as_read(tool) == is_read
