"""Locates the external programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

FUZZER_BIN_DIRECTORY = Path(__file__).parents[2] / ".tools/fuzz/bin"  # `make test` installs schemathesis there.


def find_program(*names):
    """Returns the path of the first installed program in `names`. Otherwise skips the test, or fails it in CI."""
    postgres_directories = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    search_path = os.pathsep.join([*postgres_directories, str(FUZZER_BIN_DIRECTORY), os.environ["PATH"], "/usr/sbin"])
    for name in names:
        if program_path := shutil.which(name, path=search_path):
            return program_path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
