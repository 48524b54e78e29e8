"""Concurrent calls are blamed only for what sequential calls do not show."""

import random

from hubbub.schemas.probes import ProbeCase
from tests.support.checks import add_validation, define_tool


async def test_random_fields_that_follow_the_arguments_by_chance_are_neither_a_swap_nor_a_write(tool_checker):
    generator = random.Random(0)
    definition = define_tool("read_sensors", ["zone"], zone={"type": "string", "enum": ["north", "south"]})

    def read_sensors(_):
        return {f"sensor{index}": generator.choice(["on", "off"]) for index in range(400)}

    recorder = await tool_checker(add_validation(definition, read_sensors))
    assert any(call.probe and call.probe["case"] == ProbeCase.CONCURRENT for call in recorder.calls)
    assert recorder.problems == set()
