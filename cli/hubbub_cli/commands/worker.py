import argparse
from pathlib import Path

from hubbub_sdk.worker import run_worker
from hubbub_workers.celery_worker import HEARTBEAT_SECONDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--drain",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long open conversations may continue after SIGTERM before they are requeued (default: 60)",
    )
    parser.add_argument(
        "--heartbeat", type=Path, metavar="FILE", help=f"touch FILE every {HEARTBEAT_SECONDS} s, for a health check"
    )


def main(args: argparse.Namespace) -> int:
    run_worker(drain_seconds=args.drain, heartbeat_path=args.heartbeat)
    return 0
