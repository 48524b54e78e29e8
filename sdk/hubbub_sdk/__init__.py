"""Runs Hubbub from Python, against the local database or a service. docs/python.md is the manual.

The names are imported on first use, because pytest imports this package at every start-up.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hubbub_sdk.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module
        from importlib.util import find_spec

        # `from hubbub_sdk import references` looks for an attribute before it imports the submodule.
        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            api = import_module(f"{__name__}.api")
            if name in ("__all__", *api.__all__):
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
