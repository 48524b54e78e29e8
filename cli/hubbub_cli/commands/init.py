import argparse
from pathlib import Path

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.text import format_count, format_name_list
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.appender import append_entries, escape_variables
from hubbub_cli.arguments import add_target_arguments, resolve_target_arguments
from hubbub_cli.connecting import connect_with_progress
from hubbub_cli.identity_arguments import add_identity_arguments, apply_identity_arguments
from hubbub_cli.rendering.terminal import create_console, escape_text, write_output
from hubbub_sdk.backends.local import GeneratedPersonas, open_local_backend
from hubbub_sdk.suite_writer import DEFAULT_CLIENTS, build_example_personas, render_suite_yaml
from hubbub_sdk.target import find_default_suite

MAX_PERSONAS = 50
_DEFAULT_OUTPUT_PATH = Path("hubbub.yaml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument(
        "--audience",
        default="whoever its tools are meant for",
        metavar="TEXT",
        help="one sentence that describes the server's users",
    )
    parser.add_argument(
        "--personas", type=int, metavar="N", help="the number of personas to generate (default: 4; with --extend, 2)"
    )
    parser.add_argument(
        "--extend", action="store_true", help="append personas to SUITE, with goals for what past runs did not reach"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=_DEFAULT_OUTPUT_PATH,
        metavar="FILE",
        help="the suite file to create (default: hubbub.yaml)",
    )
    add_identity_arguments(parser)


def main(args: argparse.Namespace) -> int:
    if args.personas is None:
        args.personas = 2 if args.extend else 4
    if not 1 <= args.personas <= MAX_PERSONAS:
        raise InvalidInputError(f"--personas takes a number from 1 to {MAX_PERSONAS}, not {args.personas}")
    return _extend_suite(args) if args.extend else _create_suite(args)


def _create_suite(args: argparse.Namespace) -> int:
    _validate_arguments(args)
    target = resolve_target_arguments(args)
    apply_identity_arguments(target.suite, args)
    test_result = connect_with_progress(target)
    if test_result.error:
        raise HubbubError(test_result.error)
    suite = target.suite
    if args.clients is None:
        suite.clients = DEFAULT_CLIENTS
    generated = _generate_personas(suite, args) if suite.model else GeneratedPersonas([], [], [])
    suite.personas = generated.personas or build_example_personas(list(suite.identities))
    text, variables = render_suite_yaml(suite, args.output, config_path=args.config)
    write_output(str(args.output), text)
    blocked_tools = test_result.list_blocked_tools(suite.server)
    for line in _format_next_steps(suite, args.output, variables, generated.uncovered_tools, blocked_tools):
        create_console().print(escape_text(line), soft_wrap=True)
    return 0


def _extend_suite(args: argparse.Namespace) -> int:
    if args.identity or args.about or args.restricted or args.output != _DEFAULT_OUTPUT_PATH:
        raise InvalidInputError("--extend only appends personas to SUITE, so it takes no --output and no identities")
    if not (path := args.suite or find_default_suite()):
        raise InvalidInputError("--extend requires a suite, and there is no hubbub.yaml here; name one")
    args.suite = path
    suite = resolve_target_arguments(args).suite
    roles = suite.resolve_role_models()
    if not (roles.judge or roles.user):
        raise InvalidInputError(f"--extend requires a model: set `model` in {path}, or pass --model")
    generated = _generate_personas(suite, args)
    if personas := generated.personas:
        items = [persona.model_dump(mode="json", exclude_defaults=True) for persona in personas]
        append_entries(path, {"personas": escape_variables(items)}, is_multiline=True)
        goal_count = format_count(sum(len(persona.goals) for persona in personas), "goal")
        lines = [
            f"No past conversation reached {format_name_list(generated.gaps)}.",
            f"Appended {format_count(len(personas), 'persona')} with {goal_count} to {path}. Review and edit them.",
            *([f"No new goal uses: {', '.join(generated.uncovered_tools)}."] if generated.uncovered_tools else []),
        ]
    else:
        lines = [f"Past conversations reached every tool and argument that users may call. {path} is unchanged."]
    create_console().print(escape_text("\n".join(lines)), soft_wrap=True)
    return 0


def _validate_arguments(args: argparse.Namespace) -> None:
    if args.suite or not (args.url or args.config or args.command):
        raise InvalidInputError("name the server with --url URL, --config FILE or -- COMMAND")
    if args.output.exists():
        raise InvalidInputError(f"{args.output} already exists; add goals with --extend, or name another --output")


def _generate_personas(suite: Suite, args: argparse.Namespace) -> GeneratedPersonas:
    label = "Generating personas"
    with open_local_backend() as backend, create_console(stderr=True).status(label) as status:
        return backend.generate_personas(
            suite,
            audience=args.audience,
            count=args.personas,
            extend=args.extend,
            on_status=lambda text: status.update(escape_text(text or label)),
        )


def _format_next_steps(
    suite: Suite, path: Path, variables: list[str], uncovered_tools: list[str], blocked_tools: list[str]
) -> list[str]:
    goal_count = sum(len(persona.goals) for persona in suite.personas)
    if suite.model:
        content = f"{len(suite.personas)} generated personas and {goal_count} goals. Review and edit them"
    else:
        examples = "an example persona for each identity" if suite.identities else "an example persona"
        content = f"{examples}. Write your own, or generate personas with --model"
    path_argument = "" if path == _DEFAULT_OUTPUT_PATH else f" {path}"
    lines = [
        f"Wrote {path}, with {content}.",
        uncovered_tools and f"No goal uses: {', '.join(uncovered_tools)}.",
        blocked_tools and f"Not called until `writes` or `read_only` lists them: {', '.join(blocked_tools)}.",
        variables and f"Secrets were replaced with environment variables, so set: {', '.join(variables)}.",
        f"Next: hubbub {'run' if suite.model else 'check'}{path_argument}",
    ]
    return [line for line in lines if isinstance(line, str)]
