import argparse
import shlex
from pathlib import Path

from rich.text import Text

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import format_json
from hubbub.core.text import format_suggestion
from hubbub.suite_files.client_configs import ClientConfig, load_config
from hubbub.suite_files.client_configs.dialects import DIALECTS, UNKNOWN
from hubbub.suite_files.client_configs.translator import translate_config
from hubbub_cli.rendering.terminal import create_console, escape_text, write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the config file of any supported MCP client")
    parser.add_argument("--json", metavar="FILE|-", help="write the servers as JSON")
    parser.add_argument(
        "--to", metavar="CLIENT", help=f"convert the file to the format of one of: {', '.join(DIALECTS)}"
    )


def main(args: argparse.Namespace) -> int:
    if args.to and args.json == "-":
        raise InvalidInputError("--to and --json - both write to standard output; give --json a file")
    config = load_config(args.file)
    if args.json:
        write_output(args.json, format_json(config.to_masked_json(), indent=2, ascii_only=True) + "\n")
    if args.to:
        _print_translation(config, args.to)
    elif args.json != "-":
        _print_servers(config)
    return 0


def _print_translation(config: ClientConfig, client: str) -> None:
    if client not in DIALECTS:
        raise InvalidInputError(
            f"--to: no config format for {client!r}{format_suggestion(client, DIALECTS) or '; see --help'}"
        )
    dialect = DIALECTS[client]
    translation = translate_config(config, dialect)
    write_output("-", translation.text)
    destination_hint = (
        f"Save it as {dialect.search_paths[0]}." if dialect.search_paths else "Paste it into the repository's settings."
    )
    for note in (*translation.notes, destination_hint):
        create_console(stderr=True).print(escape_text(note, "dim"), soft_wrap=True)


def _print_servers(config: ClientConfig) -> None:
    server_count = len(config.entries)
    dialect_label = "" if config.dialect is UNKNOWN else f", parsed in the format of {config.dialect.title}"
    lines = [escape_text(f"{config.source}: {server_count or 'no'} server{'s' * (server_count != 1)}{dialect_label}")]
    if config.note:
        lines.append(escape_text(config.note, "dim"))
    for entry in config.entries:
        lines += [Text(), *_format_server(entry.to_masked_json())]
    create_console().print(*lines, sep="\n", soft_wrap=True)


def _format_server(server: Json) -> list[Text]:
    state = server["transport"] + ("" if server["enabled"] else ", disabled")
    rows = {
        "command": shlex.join(server["command"] or ()),
        "url": server["url"],
        "env": ", ".join(server["env"]),
        "headers": ", ".join(server["headers"]),
        "tools": "none" if server["tools"] == [] else ", ".join(server["tools"] or ()),
        "excluded": ", ".join(server["exclude_tools"]),
        "timeout": server["timeout"] and f"{server['timeout']:g} s",
        "unresolved": ", ".join(server["unresolved"]),
    }
    return [
        Text.assemble(escape_text(server["name"], "bold"), f" ({state})"),
        *(Text.assemble((f"  {label:<11}", "dim"), escape_text(value)) for label, value in rows.items() if value),
        *(escape_text(f"  {'problem':<11}{problem}", "yellow") for problem in server["problems"]),
    ]
