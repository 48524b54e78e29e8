import argparse

from hubbub.suite_files.masking import mask_value
from hubbub_cli.arguments import add_target_arguments, resolve_target_arguments
from hubbub_cli.rendering.terminal import create_console, escape_text
from hubbub_sdk.login import create_login, delete_login, select_login_identity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser, run_options=False)
    parser.add_argument("--identity", metavar="NAME", help="the identity to sign in as (default: the server's own)")
    parser.add_argument("--scope", help="the scopes to request, in quotes (default: those that the server advertises)")
    parser.add_argument("--redirect-uri", metavar="URI", help="the loopback URI registered for your OAuth client")
    parser.add_argument("--forget", action="store_true", help="revoke and delete the stored login")


def main(args: argparse.Namespace) -> int:
    suite = resolve_target_arguments(args).suite
    has_suite_file = bool(args.suite or not (args.url or args.config or args.command))
    suite = select_login_identity(suite, args.identity, is_defined=has_suite_file)
    url = mask_value("url", suite.server.url or "")
    if suite.server.login_name:
        url += f" as {suite.server.login_name}"
    if args.forget:
        message = f"Deleted the login to {url}." if delete_login(suite) else f"There is no login to {url}."
    else:
        tool_count = create_login(suite, scope=args.scope, redirect_uri=args.redirect_uri)
        message = f"Signed in to {url}. Tools listed: {tool_count}."
    create_console().print(escape_text(message), soft_wrap=True)
    return 0
