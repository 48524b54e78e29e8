"""A task board whose flags, sort keys and verbs are not named after its fields."""

from itertools import count

import pytest

from hubbub.schemas.experiments import read_experiment_records
from hubbub_workers.probes.experiments.reads.flag_filters import find_flag_field
from hubbub_workers.probes.experiments.writes.entities import is_id_description
from tests.support.checks import ALLOW_WRITES, add_validation, define_tool, define_writing_tool, raise_tool_error

LANES = ["todo", "doing", "done"]
ORDERS = ["cost_low_to_high", "cost_high_to_low"]


class Board:
    def __init__(self, is_faulty):
        self.is_faulty = is_faulty
        self.card_ids = count(10)
        self.cards = {}
        for index, title in enumerate(["Paint", "Sand", "Drill", "Glue"]):
            self._insert_card({"title": title, "lane": LANES[index % 3], "cost": index * 3 % 4 + 0.25, "votes": index})
        self.cards[11] |= {"tags": ["urgent"], "billed": True}

    def list_cards(self, arguments):
        cards = list(self.cards.values())
        if arguments.get("only_has_votes") and not self.is_faulty:
            cards = [card for card in cards if card["votes"]]
        if order := arguments.get("sort"):
            cards.sort(key=lambda card: card["cost"], reverse=order == ORDERS[1] and not self.is_faulty)
        return {"cards": cards}

    def get_card(self, arguments):
        return self.cards.get(arguments["card_id"]) or raise_tool_error("No card has that card_id. Use list_cards.")

    def create_card(self, arguments):
        return self._insert_card({"lane": "todo", "cost": 0, "votes": 0} | self._normalize_fields(arguments))

    def update_card(self, arguments):
        card = self.get_card(arguments)
        fields = self._normalize_fields(arguments)
        if self.is_faulty and "history" in fields:
            fields["history"] = card["history"] + fields["history"]
        card |= fields
        return "Saved."

    def move_card(self, arguments):
        card = self.get_card(arguments)
        # The workflow ignores a move that skips a lane.
        if not self.is_faulty and (card["lane"], arguments["to_lane"]) != ("todo", "done"):
            card["lane"] = arguments["to_lane"]
        return "OK"

    def copy_card(self, arguments):
        self._insert_card(self.get_card(arguments) | {"lane": arguments["to_lane"]})
        return "OK"

    def add_card_tag(self, arguments):
        card = self.get_card(arguments)
        # A tag that the board does not define is ignored.
        if not self.is_faulty and arguments["tag"] == "urgent":
            card["tags"] = ["urgent"]
        return "OK"

    def mark_card_billed(self, arguments):
        self.get_card(arguments)["billed"] |= not self.is_faulty
        return "OK"

    def define_tools(self):
        fields = {"title": "string", "cost": "number", "history": "string"}
        target = {"card_id": "integer", "to_lane": {"type": "string", "enum": LANES}}
        update_definition = define_writing_tool("update_card", ["card_id"], card_id="integer", **fields)
        update_definition["annotations"]["idempotentHint"] = True
        definitions = [
            define_tool("list_cards", only_has_votes="boolean", sort={"type": "string", "enum": ORDERS}),
            define_tool("get_card", ["card_id"], card_id="integer"),
            define_writing_tool("create_card", ["title"], **fields),
            update_definition,
            define_writing_tool("add_card_tag", ["card_id", "tag"], card_id="integer", tag="string"),
            define_writing_tool("mark_card_billed", ["card_id"], card_id="integer"),
            *(define_writing_tool(name, target, **target) for name in ("move_card", "copy_card")),
        ]
        return [add_validation(each | {"description": ""}, getattr(self, each["name"])) for each in definitions]

    def _insert_card(self, fields):
        card_id = next(self.card_ids)
        self.cards[card_id] = {"history": "", "tags": [], "billed": False} | fields | {"card_id": card_id}
        return self.cards[card_id]

    def _normalize_fields(self, fields):
        return fields | ({"cost": round(fields["cost"], 0 if self.is_faulty else 1)} if "cost" in fields else {})


@pytest.fixture
def check_board(tool_checker, monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.experiments.writes.record_store.VISIBILITY_TIMEOUT_SECONDS", 0.1)
    return lambda is_faulty: tool_checker(*Board(is_faulty).define_tools(), server=ALLOW_WRITES, clients=["spec"])


async def test_each_fault_is_one_finding(check_board):
    detections = [each for each in (await check_board(is_faulty=True)).detections if each.severity != "note"]
    assert {each.title for each in detections} == {
        "list_cards ignores the filter `only_has_votes`",
        "list_cards ignores the direction in `sort`",
        "create_card drops the decimal fraction of `cost`",
        "update_card drops the decimal fraction of `cost`",
        "update_card is marked idempotent, but is not",
        "move_card does not store `to_lane`",
        "add_card_tag does not store `tag`",
        "mark_card_billed reports a change that it does not store",
    }
    assert len({each.finding_fingerprint for each in detections}) == 7


async def test_sound_board_refutes_each_hypothesis(check_board):
    outcome = await check_board(is_faulty=False)
    records = read_experiment_records(outcome.traces[0].events).values()
    refuted_variants = {record.hypothesis.variant for record in records if record.result.status == "refuted"}
    assert outcome.problems == set()
    assert refuted_variants >= {"filter", "sort", "create", "update", "idempotent-update", "move", "action"}


@pytest.mark.parametrize(
    ("flag", "field", "values", "is_evidence"),
    [
        ("in_stock_only", "stock", [0, 4], True),
        ("inStock", "stock_count", ["0", "4"], True),
        ("unread_only", "is_read", [True, False], True),
        ("hide_done", "status", ["Done", "Open"], True),
        ("active_only", "state", ["active", "inactive"], True),
        ("in_stock_only", "stock", [None, -1, 4], False),
        ("open_only", "status", ["open", "in_progress"], False),
        ("exclude_admin", "author", ["admin", "mara"], False),
        ("include_stock", "stock", [0, 4], False),
    ],
)
def test_flag_field_proves_that_a_record_must_be_removed(flag, field, values, is_evidence):
    assert find_flag_field(flag, [{field: value} for value in values]) == (field if is_evidence else None)


@pytest.mark.parametrize(
    ("description", "is_id"),
    [("ID of the order.", True), ("The order's id", True), ("ID of the order item", False), ("Sort order", False)],
)
def test_description_identifies_id_argument(description, is_id):
    assert is_id_description(description, "order") == is_id


@pytest.mark.parametrize("is_stored", [True, False])
async def test_tool_that_returns_new_records_is_a_create_tool(tool_checker, is_stored):
    orders = [{"order_id": 1, "customer": "Ames"}, {"order_id": 2, "customer": "Birk"}]

    def submit_order(arguments):
        order = {"order_id": len(orders) + 1, "customer": arguments["customer"]}
        orders.extend([order] * is_stored)
        return order

    name = "place_order" if is_stored else "quote_order"
    outcome = await tool_checker(
        (define_tool("list_orders"), lambda _: {"orders": list(orders)}),
        add_validation(define_writing_tool(name, ["customer"], customer="string") | {"description": ""}, submit_order),
        server=ALLOW_WRITES,
        clients=["spec"],
    )
    records = read_experiment_records(outcome.traces[0].events).values()
    statuses = [record.result.status for record in records if record.hypothesis.variant == "create"]
    assert (statuses, outcome.problems) == (["refuted"] * is_stored, set())
