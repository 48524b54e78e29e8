import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="the port to listen on (default: 8000)")
    parser.add_argument(
        "--sign-in",
        nargs="?",
        const="",
        metavar="EMAIL",
        help="print a one-time sign-in link for EMAIL (default: the first admin) and exit",
    )


def main(args: argparse.Namespace) -> int:
    from hubbub_cli.rendering.terminal import print_service_urls
    from hubbub_sdk.serving import create_account_sign_in_url, run_service

    if args.sign_in is None:
        run_service(args.host, args.port, on_ready=print_service_urls)
    else:
        print(create_account_sign_in_url(args.host, args.port, args.sign_in))
    return 0
