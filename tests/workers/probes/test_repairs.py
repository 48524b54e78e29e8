"""How the check changes a failed call until it works, and the values that it withholds from a write."""

import base64
import json
import os
import shutil
import sqlite3
import subprocess
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.schemas.suite.server import Server
from hubbub_workers.inspection.text_records import parse_labelled_values
from hubbub_workers.probes.arguments.git_repository import create_git_repository
from hubbub_workers.probes.arguments.known_formats import iter_stated_formats
from hubbub_workers.probes.arguments.paths import PathProvider
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, resolve_input_schema
from hubbub_workers.probes.arguments.value_policy import ValuePolicy
from tests.support.checks import ALLOW_WRITES, add_validation, define_tool, define_writing_tool, raise_tool_error


def require_valid_input(definition, is_valid, message):
    """A tool that fails with `message` unless `is_valid` accepts its arguments."""

    def call_tool(arguments):
        try:
            return "Done." if is_valid(**arguments) else raise_tool_error(message)
        except TypeError, ValueError, KeyError, IndexError:
            return raise_tool_error(message)

    return add_validation(definition, call_tool)


def define_unannotated_tool(name, required=(), /, **properties):
    return define_tool(name, required, **properties) | {"annotations": {}}


async def test_formats_numbers_arrays_and_undeclared_fields_are_repaired(tool_checker):
    numbers = {"type": "array", "items": {"type": "number"}}
    entries = {"type": "array", "items": {"type": "object"}, "description": "Each has:\n- size: Size (small, large)"}
    outcome = await tool_checker(
        require_valid_input(
            define_tool("decode_base64", ["data"], data="string"),
            lambda data: base64.b64decode(data).decode(),
            "Incorrect padding",
        ),
        (define_tool("issue_permit"), lambda _: {"permit": "7 " * 100}),
        require_valid_input(
            define_tool("parse_permit", ["text"], text="string"), lambda text: text == "7 " * 100, "Unreadable."
        ),
        require_valid_input(
            define_tool("get_row", ["index"], index="integer"), lambda index: index == 0, "Out of range."
        ),
        require_valid_input(
            define_tool("indent", ["text"], text="string"), lambda text: json.loads(text), "That is not JSON."
        ),
        require_valid_input(
            define_tool("rate_weight", ["weight"], weight="number"),
            lambda weight: 300 <= weight <= 900,
            "The weight must be between 300 and 900.",
        ),
        require_valid_input(
            define_tool("plan_margin", ["price", "cost"], price="number", cost="number"),
            lambda price, cost: price > cost,
            "There is no margin.",
        ),
        require_valid_input(
            define_tool("fit_line", ["x", "y"], x=numbers, y=numbers),
            lambda x, y: len(set(x)) == len(y) > 2,
            "Too few points.",
        ),
        require_valid_input(
            define_tool("sort_entries", ["entries"], entries=entries),
            lambda entries: entries[0]["label"] and entries[0]["size"] in ("small", "large"),
            "An entry is missing required fields: 'label', 'size'",
        ),
    )
    assert outcome.checked.untested_reasons == {}
    assert outcome.problems <= {("undocumented-format", "indent")}


async def test_a_record_with_a_name_is_created_for_each_tool_that_needs_one(tool_checker, fake_server):
    goals = {"House"}

    def define_goal_tool(name, **properties):
        params = {"type": "object", "properties": {"name": {"type": "string", **properties}}, "required": ["name"]}
        return define_writing_tool(name, ["params"], params=params)

    def remove_goal(name, confirm=False):
        return confirm and goals.remove(name) is None

    outcome = await tool_checker(
        (define_tool("clear_goals") | {"annotations": {}}, lambda _: goals.intersection_update({"House"}) or "Done."),
        require_valid_input(define_goal_tool("fund_goal"), lambda params: params["name"] in goals, "No such goal."),
        require_valid_input(
            define_writing_tool("delete_goal", ["name"], name="string", confirm="boolean"), remove_goal, "Refused."
        ),
        require_valid_input(
            define_goal_tool("create_goal", examples=["Car"]), lambda params: not goals.add(params["name"]), "Bad goal."
        ),
        (
            define_tool("list_goals"),
            lambda _: "\n".join(f"**{index}. {name}**" for index, name in enumerate(sorted(goals))),
        ),
        require_valid_input(
            define_unannotated_tool("get_goal", ["name"], name="string"), lambda name: name == "House", "No goal."
        ),
        server=ALLOW_WRITES,
    )
    assert outcome.checked.untested_reasons == {}
    assert {name for name, arguments in fake_server.calls if "House" in str(arguments)} == {"get_goal"}
    confirmed_names = [arguments.get("name") for _, arguments in fake_server.calls if arguments.get("confirm")]
    assert all("hubbub" in name or name == "probe" for name in confirmed_names)


async def test_a_listed_path_is_sent_only_to_a_tool_that_is_defined_as_a_reader(tool_checker, fake_server):
    def build_tool(name, description):
        definition = define_unannotated_tool(name, ["path"], path="string") | {"description": description}
        return require_valid_input(definition, lambda path: path == "guides/hay.md", "No such guide.")

    await tool_checker(
        (define_tool("list_guides"), lambda _: "- [Hay](guides/hay.md): How to store it."),
        build_tool("get_guide", "Returns a guide."),
        build_tool("get_guide_copy", "Saves a guide to the path."),
        build_tool("format_guide", "Formats a guide."),
        server=ALLOW_WRITES,
    )
    assert {name for name, arguments in fake_server.calls if "hay.md" in str(arguments)} == {"get_guide"}


async def test_sql_probes_create_and_change_only_their_own_table(tool_checker):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript("CREATE TABLE cows (name); INSERT INTO cows VALUES ('Daisy')")

    def build_executor(name, keyword):
        def execute_sql(sql):
            try:
                return sql.startswith(keyword) and database.execute(sql)
            except sqlite3.Error:
                return False

        return require_valid_input(
            define_writing_tool(name, ["sql"], sql="string"), execute_sql, f"Use {keyword} on a known table."
        )

    outcome = await tool_checker(
        (define_tool("list_tables"), lambda _: {"tables": ["cows"]}),
        build_executor("change_rows", "UPDATE"),
        build_executor("create_table", "CREATE"),
        server=ALLOW_WRITES,
    )
    rows = database.execute("SELECT * FROM cows").fetchall()
    database.close()
    assert (outcome.checked.untested_reasons, rows) == ({}, [("Daisy",)])


@pytest.mark.parametrize(
    ("tool_name", "argument_names", "value", "is_accepted"),
    [
        ("get_table", ["table_name"], "cows", True),
        ("get_or_create_table", ["table_name"], "cows", False),
        ("add_row", ["table_name"], "cows", True),
        ("run_task", ["job_name"], "nightly", False),
        ("write_page", ["page", "text"], "index", False),
        ("new_item", ["item_type", "title"], "issue", True),
        ("delete_rows", ["table_name", "filter"], "cows", False),
        ("delete_table", ["table_name"], "hubbub_cows", True),
        ("remove_link", ["link_type", "source_id"], "blocks", True),
        ("remove_links", ["link_type"], "blocks", False),
        ("convert", ["source"], "/data/herd", False),
        ("evaluate", ["code"], "shutdown()", False),
    ],
)
def test_a_write_receives_a_listed_value_only_where_it_selects_nothing_to_destroy(
    tool_name, argument_names, value, is_accepted
):
    tool = define_unannotated_tool(tool_name, argument_names, **dict.fromkeys(argument_names, "string"))
    field = resolve_input_schema(tool).fields[argument_names[0]]
    assert ValuePolicy(tool, writes=True).accepts_listed_value(field, value, argument_names) == is_accepted


@settings(max_examples=20)
@given(st.permutations([("YYYY", "%Y"), ("MM", "%m"), ("DD", "%d")]), st.sampled_from("-/."), st.booleans())
def test_a_value_for_a_date_template_has_its_format(fields, separator, has_time):
    template, time_format = (separator.join(parts) for parts in zip(*fields, strict=True))
    value = next(iter_stated_formats(ResolvedSchema("birth", {}, {}), f"Use {template}{' HH:MM' * has_time}."))
    assert datetime.strptime(f"{value} Z", f"{time_format}{' %H:%M' * has_time} %z").minute == 0


def test_a_time_template_may_have_a_letter_that_matches_only_after_case_folding():
    assert next(iter_stated_formats(ResolvedSchema("start", {}, {}), "Use HH:MM:\u017f\u017f.")) == "12:00:00"


def test_a_quoted_id_in_a_suggested_call_ends_at_its_quote():
    assert parse_labelled_values(['Now call add_story(epic_id="EP-2", ...)']) == {"epic_id": "EP-2"}


def test_a_read_receives_a_sample_file_outside_the_directories_of_the_server(tmp_path):
    tool = define_tool("check_json", path="string")
    provider = PathProvider(Server(command=["server", str(tmp_path)], cwd=str(tmp_path)))
    path = Path(provider.suggest_read_paths(resolve_input_schema(tool).fields["path"], tool)[0])
    content, server_files = path.read_text(), list(tmp_path.iterdir())
    provider.remove_scratch_paths()
    assert json.loads(content)
    assert (server_files, path.exists()) == ([], False)


@pytest.mark.skipif(not (shutil.which("git") or os.environ.get("CI")), reason="git is not installed")
def test_a_scratch_repository_has_a_commit_so_that_an_enclosing_one_can_stage_files(tmp_path):
    def run_git(*arguments):
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        return subprocess.check_output(["git", *arguments], cwd=tmp_path, env=environment, text=True)

    run_git("init", "--quiet")
    create_git_repository(tmp_path / "scratch")
    run_git("add", "--all")
    assert run_git("-C", "scratch", "log", "--format=%s") == "hubbub\n"
