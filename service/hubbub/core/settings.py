"""The HUBBUB_* environment variables. An unset variable is read from the file of that name in HUBBUB_SECRETS_DIR."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from hubbub.core.errors import InvalidInputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HUBBUB_", env_ignore_empty=True, secrets_dir=os.environ.get("HUBBUB_SECRETS_DIR") or None
    )

    home: Path = Field(default_factory=lambda: Path.home() / ".hubbub")
    database_url: str | None = None
    redis_url: str | None = None
    model: str | None = None
    secret_key: str | None = None
    admin_token: str | None = None
    token: str | None = None
    public_url: str | None = None
    dashboard_url: str | None = None
    servers_file: Path | None = None
    allow_hosts: str = ""
    chromium: Path | None = None
    clients_dir: Path | None = None
    native_clients: str = ""
    native_memory_mb: int | None = Field(None, ge=1)
    retention_days: int | None = Field(None, ge=1)
    chat_idle_minutes: float = Field(15, gt=0, allow_inf_nan=False)
    worker_capacity: int = Field(1000, ge=1)
    lease_seconds: float = Field(20, gt=0, allow_inf_nan=False)
    _listening_url: str | None = None

    def __init__(self, **values: Any) -> None:
        """Raises InvalidInputError, naming each variable that has an invalid value."""
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (f"HUBBUB_{str(details['loc'][0]).upper()}: {details['msg']}" for details in error.errors())
            raise InvalidInputError("; ".join(problems)) from None
        except SettingsError as error:
            raise InvalidInputError(f"HUBBUB_SECRETS_DIR cannot be read: {error}") from None

    def set_listening_url(self, url: str) -> None:
        """Records the base URL at which this process serves the dashboard."""
        self._listening_url = url

    def get_dashboard_url(self) -> str | None:
        """Returns the dashboard's base URL without a trailing slash, or None if this process does not know it."""
        return self.dashboard_url.rstrip("/") if self.dashboard_url else self._listening_url

    def ensure_directory(self, *names: str) -> Path:
        """Creates and returns a subdirectory of HUBBUB_HOME, which is itself created with mode 0700."""
        home = self.home.expanduser()
        path = home.joinpath(*names)
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInputError(
                f"HUBBUB_HOME is unusable: cannot create the directory {path}: {error.strerror}"
            ) from error
        return path

    @cached_property
    def encryption_key(self) -> str:
        """HUBBUB_SECRET_KEY, or else the content of `secret.key` in HUBBUB_HOME, which is generated on first use."""
        if self.secret_key:
            return self.secret_key
        path = self.ensure_directory() / "secret.key"
        if not path.exists():
            # Hard-linking a complete file is atomic, so concurrently starting processes read the same key.
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=temporary_file, flush=True)
                path.hardlink_to(temporary_file.name)
        return path.read_text().strip()
