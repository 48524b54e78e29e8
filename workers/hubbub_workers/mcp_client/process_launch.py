"""Launches a server or a hook without a shell or Hubbub's secrets, and diagnoses launch failures."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from hubbub_workers.mcp_client.errors import TransportError, raise_if_resource_exhausted

_BASIC_VARIABLES = "HOME LOGNAME PATH SHELL TERM USER LANG LC_ALL LC_CTYPE TZ TMPDIR"
_DIRECTORY_VARIABLES = "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR NPM_CONFIG_CACHE UV_CACHE_DIR"
_PROXY_VARIABLES = (
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY"
)
_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA "
    "NPM_CONFIG_CAFILE PIP_CERT UV_NATIVE_TLS UV_SYSTEM_CERTS"
)
_REGISTRY_VARIABLES = "NPM_CONFIG_REGISTRY PIP_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX"
_INHERITED_VARIABLES = frozenset(
    f"{_BASIC_VARIABLES} {_DIRECTORY_VARIABLES} {_PROXY_VARIABLES} {_CERTIFICATE_VARIABLES} "
    f"{_REGISTRY_VARIABLES}".split()
)


async def launch_process(
    protocol: asyncio.SubprocessProtocol,
    command: list[str],
    env: Mapping[str, str],
    cwd: str | None,
    *,
    stderr: int = subprocess.PIPE,
) -> None:
    """Starts `command` in its own session, so that a terminal's SIGINT does not reach it. Raises TransportError."""
    full_env = build_process_environment(env)
    try:
        program = find_executable(command[0], cwd, full_env)
        if any("\0" in value for value in (*command, *full_env, *full_env.values())):
            raise ValueError("it contains a NUL character")
        await asyncio.get_running_loop().subprocess_exec(
            lambda: protocol, program, *command[1:], env=full_env, cwd=cwd, stderr=stderr, start_new_session=True
        )
    except OSError as error:
        raise build_launch_failure(error, command[0]) from None
    except ValueError as error:
        raise TransportError("not-executable", f"The command or its environment cannot be used: {error}.") from None


def describe_exit_status(status: int | None) -> str:
    if status is None:
        return "closed its standard output"
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def build_process_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Returns `env` plus the variables that npx and uvx need behind a proxy.

    Hubbub's settings and the providers' API keys are not inherited.
    """
    return {name: os.environ[name] for name in os.environ if name.upper() in _INHERITED_VARIABLES} | dict(env)


def find_executable(program: str, cwd: str | None, env: dict[str, str]) -> str:
    if cwd and not (Path(cwd).is_dir() and os.access(cwd, os.X_OK)):
        raise TransportError(
            "bad-directory", f"The working directory {cwd} is not an accessible directory. Check `cwd`."
        )
    local_path = Path(cwd or ".", program).absolute()
    if executable := shutil.which(str(local_path) if "/" in program else program, path=env.get("PATH")):
        return str(Path(executable).absolute())
    if "/" in program and local_path.exists():
        advice = "Name a program." if local_path.is_dir() else "Run chmod +x on it, or put its interpreter first."
        raise TransportError("not-executable", f"{local_path} is not executable. {advice}")
    if " " in program:
        advice = "No shell reads the command, so give the program and each argument as separate words."
    elif "/" in program:
        advice = f"{local_path} does not exist. Check the path and the working directory."
    elif local_path.is_file():
        advice = f"For the file of that name, write ./{program}, or put its interpreter first."
    else:
        advice = "Install it, or give its full path."
    raise TransportError("no-such-command", f"There is no command `{program}`. {advice}")


def build_launch_failure(error: OSError, program: str) -> TransportError:
    raise_if_resource_exhausted(error)
    if error.errno in (errno.ENOENT, errno.ENOEXEC):
        return TransportError(
            "not-executable",
            f"{program} cannot be run. Check that its first line (#!) names an installed interpreter, "
            "with Unix line endings.",
        )
    return TransportError("not-executable", f"{program} cannot be run: {error.strerror}.")
