import pytest

from tests.support.checks import add_validation, define_tool, raise_tool_error

BOOKS = [{"id": n, "genre": genre} for n, genre in enumerate(["crime", "poetry", "crime"], 41)]
GENRE = {"type": "string", "enum": ["crime", "poetry"]}
LIMIT = {"type": "integer", "minimum": 1, "maximum": 50}
NULLABLE = {"anyOf": [{"type": "string"}, {"type": "null"}]}
ACCEPTED, REJECTED = {("invalid-input-accepted", "find")}, {("valid-input-rejected", "find")}


def build_tool_with_limit(apply_limit):
    def find(arguments):
        limit = arguments.get("limit", 20)
        return (
            {"books": BOOKS[: apply_limit(limit)]}
            if isinstance(limit, int)
            else raise_tool_error("limit must be an integer")
        )

    return define_tool("find", limit=LIMIT), find


async def test_a_value_outside_the_enum_that_looks_like_an_empty_list_is_accepted_wrongly(tool_checker):
    def find(arguments):
        return {"books": [book for book in BOOKS if arguments.get("genre", book["genre"]) == book["genre"]]}

    assert (await tool_checker((define_tool("find", genre=GENRE), find))).problems == ACCEPTED


async def test_a_number_out_of_range_may_be_clamped_but_not_used(tool_checker):
    assert (await tool_checker(build_tool_with_limit(lambda limit: max(1, limit)))).problems == set()
    assert (await tool_checker(build_tool_with_limit(lambda limit: limit))).problems == ACCEPTED


async def test_an_unknown_id_may_not_fall_back_to_another_record(tool_checker):
    def find(arguments):
        return next((book for book in BOOKS if book["id"] == arguments["book_id"]), BOOKS[0])

    listing = (define_tool("list_books"), lambda _: {"books": BOOKS})
    assert (
        await tool_checker(listing, add_validation(define_tool("find", ["book_id"], book_id="integer"), find))
    ).problems == ACCEPTED


async def test_an_ignored_extra_key_and_a_default_for_a_required_argument_are_leniency(tool_checker):
    definition = define_tool("find", ["shelf"], shelf={"type": "string", "default": "A"})
    definition["inputSchema"]["additionalProperties"] = False

    def find(arguments):
        return "Emma" if isinstance(arguments.get("shelf", "A"), str) else raise_tool_error("shelf must be a string")

    assert (await tool_checker((definition, find))).problems == set()


@pytest.mark.parametrize(
    ("definition", "should_reject", "message"),
    [
        (
            define_tool("find", genre=GENRE),
            lambda arguments: arguments.get("genre") == "poetry",
            "Unknown genre: poetry",
        ),
        (define_tool("find", limit=LIMIT), lambda arguments: arguments.get("limit", 0) > 20, "Page size too large."),
        (
            define_tool("find", shelf=NULLABLE),
            lambda arguments: arguments.get("shelf", 0) is None,
            "shelf: expected string",
        ),
        (define_tool("find", shelf="string"), lambda arguments: "shelf" not in arguments, "Hylly puuttuu."),
        (
            define_tool("find", ["query"], query="string"),
            lambda arguments: not arguments["query"].isascii(),
            "Haku epäonnistui.",
        ),
        (define_tool("find", ["book_id"], book_id="integer"), lambda _: True, "book_id must be of type string"),
        (define_tool("find", ["book_id"], book_id="integer"), lambda _: True, "'bookId' is required"),
        (
            define_tool("find", ["day"], day={"type": "string", "format": "date"}),
            lambda _: True,
            "day has a bad format",
        ),
    ],
)
async def test_rejecting_input_that_the_schema_allows_is_reported(tool_checker, definition, should_reject, message):
    outcome = await tool_checker(
        add_validation(definition, lambda arguments: raise_tool_error(message) if should_reject(arguments) else "Emma")
    )
    assert outcome.problems == REJECTED


@pytest.mark.parametrize(
    ("definition", "should_reject", "message"),
    [
        (
            define_tool("find", ["book_id"], book_id="string"),
            lambda _: True,
            "book_id must be a number from list_books",
        ),
        (
            define_tool("find", ["code"], code="string"),
            lambda arguments: not arguments["code"].isalpha(),
            "Invalid characters in code",
        ),
        (define_tool("find", isbn="string", title="string"), lambda arguments: not arguments, "Give isbn or title."),
        (
            define_tool("find", isbn="string", title="string"),
            lambda arguments: len(arguments) != 1,
            "Give just one of them.",
        ),
        (
            define_tool("find", page=LIMIT),
            lambda arguments: arguments.get("page", 1) > 2,
            "page must be at most 2 for this list",
        ),
        (
            define_tool("find", genre=GENRE, poet="string"),
            lambda arguments: arguments.get("genre") == "poetry",
            "poetry needs a poet: invalid",
        ),
        (
            define_tool("find", genre=GENRE),
            lambda arguments: arguments.get("genre") == "poetry",
            "Rate limit exceeded for genre",
        ),
        (
            define_tool("find", shelf="string"),
            lambda arguments: "shelf" not in arguments,
            "The default shelf was not found.",
        ),
    ],
)
async def test_rejecting_a_generated_id_or_a_combination_has_no_finding(
    tool_checker, definition, should_reject, message
):
    outcome = await tool_checker(
        add_validation(definition, lambda arguments: raise_tool_error(message) if should_reject(arguments) else "Emma")
    )
    assert outcome.problems == set()
