"""Installs pinned client releases from npm, and locates them. A client elsewhere on the machine is never used."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from hubbub.core.settings import Settings
from hubbub_workers.native.clients.base import NativeClient
from hubbub_workers.native.errors import NativeClientError

_NPM_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64", "arm64": "arm64"}
_NPM_ERROR_CHARS = 1500


def get_release_directory(client: NativeClient, settings: Settings) -> Path:
    clients_directory = settings.clients_dir or settings.home / "clients"
    return clients_directory.expanduser().absolute() / client.name / client.version


def is_client_installed(client: NativeClient, settings: Settings) -> bool:
    return _find_executable(client, get_release_directory(client, settings)) is not None


def install_client(client: NativeClient, settings: Settings) -> None:
    """Installs `client` atomically unless it is installed. No script of any package is run."""
    directory = get_release_directory(client, settings)
    package = f"{client.package.format(platform=_get_npm_platform())}@{client.version}"
    if settings.clients_dir is None:
        settings.ensure_directory()
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.parent / "install.lock"), tempfile.TemporaryDirectory(dir=directory.parent) as parent:
            if is_client_installed(client, settings):
                return
            staging_directory = Path(parent, "release")
            staging_directory.mkdir()
            _run_npm_install(package, staging_directory, with_optional=client.uses_optional_packages)
            if _find_executable(client, staging_directory) is None:
                raise NativeClientError(f"{package} has no executable for {_get_npm_platform()}")
            shutil.rmtree(directory, ignore_errors=True)
            staging_directory.rename(directory)
    except OSError as error:
        raise NativeClientError(f"cannot install {client.name} in {directory}: {error.strerror}") from None


def resolve_client_program(client: NativeClient, settings: Settings) -> list[str]:
    """Returns the command that starts `client`. Raises NativeClientError if it is missing or cannot be locked down."""
    directory = get_release_directory(client, settings)
    if (executable := _find_executable(client, directory)) is None:
        raise NativeClientError(
            f"native/{client.name} {client.version} is not installed in {directory.parents[1]}: "
            f"run `hubbub clients install {client.name}`"
        )
    for path in client.system_config_paths:
        if Path(path).exists():
            raise NativeClientError(
                f"native/{client.name} cannot be locked down, because the configuration in {path} overrides Hubbub's: "
                "run Hubbub in a container without that path"
            )
    interpreter = [_find_node_program("node", f"native/{client.name}")] if executable.suffix == ".js" else []
    return [*interpreter, str(executable)]


def _find_executable(client: NativeClient, directory: Path) -> Path | None:
    return next((directory / "node_modules").glob(client.executable), None)


def _get_npm_platform() -> str:
    architecture = _NPM_ARCHITECTURES.get(platform.machine())
    if sys.platform not in ("linux", "darwin") or architecture is None:
        raise NativeClientError(
            f"native clients need Linux or macOS on x64 or arm64, not {sys.platform} on {platform.machine()}"
        )
    return f"{sys.platform}-{architecture}"


def _find_node_program(name: str, required_by: str) -> str:
    if (path := shutil.which(name)) is None:
        raise NativeClientError(f"{required_by} needs Node.js 26, and `{name}` is not on PATH")
    return str(Path(path).absolute())


def _run_npm_install(package: str, directory: Path, *, with_optional: bool) -> None:
    options = ["--ignore-scripts", "--no-audit", "--no-fund", f"--{'include' if with_optional else 'omit'}=optional"]
    command = [_find_node_program("npm", "installing a client"), "install", f"--prefix={directory}", *options, package]
    result = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if result.returncode:
        raise NativeClientError(f"npm could not install {package}: {result.stderr.strip()[:_NPM_ERROR_CHARS]}")
