"""Every `hubbub` command line in the manual is accepted by the CLI's argument parser."""

import argparse
import re
import shlex

import pytest

from hubbub_cli.main import main
from tests.docs.manual import PAGES, get_code_spans, get_hubbub_commands


def find_commands(page):
    """Yields the commands in shell blocks and in code spans. A span with only a subcommand name gets `--help`."""
    yield from get_hubbub_commands(page)
    for span in get_code_spans(page):
        if re.fullmatch(r"hubbub \w+", span):
            yield f"{span} --help"
        elif span.startswith("hubbub "):
            yield re.sub(r"[][]", "", span.partition(" && ")[0])


@pytest.fixture
def parse_command(monkeypatch):
    """Returns a function that parses a command line without executing it, and returns the parser's exit status."""
    parse_arguments = argparse.ArgumentParser.parse_intermixed_args

    def parse_and_exit(parser, *args, **kwargs):
        parse_arguments(parser, *args, **kwargs)
        parser.exit(0)

    def parse(command):
        with pytest.raises(SystemExit) as raised:
            main(shlex.split(command)[1:])
        return raised.value.code

    monkeypatch.setattr(argparse.ArgumentParser, "parse_intermixed_args", parse_and_exit)
    return parse


@pytest.mark.parametrize("command", sorted({command for page in PAGES for command in find_commands(page)}))
def test_documented_command_parses(command, parse_command):
    assert parse_command(command) == 0


@pytest.mark.parametrize("command", ["hubbub unknown --help", "hubbub show --unknown", "hubbub compare 1"])
def test_invalid_command_is_rejected(command, parse_command):
    assert parse_command(command) == 2
