"""This process's standard streams."""

import os
from pathlib import Path
from typing import IO


def redirect_to_null_device(stream: IO[str]) -> None:
    with Path(os.devnull).open("w") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())
