"""The local and remote backends, which implement `base.Backend`."""

from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING

from hubbub_sdk.backends.base import Backend

if TYPE_CHECKING:
    from hubbub_workers.python_functions import PythonFunctions


def open_backend(
    service_url: str | None = None, *, functions: PythonFunctions | None = None
) -> AbstractContextManager[Backend]:
    """Open the backend of the service at `service_url`, or the local backend. Only the selected one is imported.

    `functions` are the Python hooks and state checks that the local backend's runs may call.
    """
    if service_url:
        from hubbub_sdk.backends.remote import RemoteBackend

        return closing(RemoteBackend(service_url))
    from hubbub_sdk.backends.local import open_local_backend

    return open_local_backend(functions=functions)
