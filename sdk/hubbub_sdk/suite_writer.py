"""Renders a new suite file. The file is meant to be committed, so it contains no secret."""

import os
import re
from pathlib import Path

from hubbub.core.masking.masker import MASK
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.persona import Goal, Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.loader import dump_suite
from hubbub.suite_files.masking import mask_server, mask_value

DEFAULT_CLIENTS = ["copilot-vscode", "claude-desktop", "chatgpt"]
EXAMPLE_PERSONA = Persona(
    name="Newcomer", about="You have never used this product.", goals=[Goal(want="Find out what it can do for you")]
)
_DOLLAR_PLACEHOLDER = "\N{SYMBOL FOR SUBSTITUTE FORM TWO}"
"""Replaces the `$` of the generated variables while every other `${` is escaped."""


def build_example_personas(identity_names: list[str]) -> list[Persona]:
    """Return one persona for each identity, or a single one if there is none."""
    return [
        EXAMPLE_PERSONA.model_copy(update={"name": f"{EXAMPLE_PERSONA.name} ({name})", "identity": name})
        for name in identity_names
    ] or [EXAMPLE_PERSONA]


def render_suite_yaml(suite: Suite, path: Path, *, config_path: Path | None = None) -> tuple[str, list[str]]:
    """Return the YAML for a file at `path`, and the names of the environment variables that replace its secrets.

    With `config_path`, the file refers to that client config instead of copying the server's definition.
    """
    server, directory = suite.server, path.resolve().parent
    if config_path:
        server = Server(
            config=str(config_path), **server.model_dump(include={"name", "identity", "writes", "probe_writes"})
        )
    replacer = _SecretReplacer()
    server = replacer.replace_server_secrets(server, suite.project)
    identities = {
        name: replacer.replace_identity_secrets(name, identity) for name, identity in suite.identities.items()
    }
    if server.cwd:
        server.cwd = None if Path(server.cwd) == directory else os.path.relpath(server.cwd, directory)
    if server.config:
        server.config = os.path.relpath(Path(server.config).resolve(), directory)
    # A new suite has other servers only from `config_path`.
    other_servers = [Server(name=other.name, config=server.config) for other in suite.other_servers]
    text = dump_suite(
        suite.model_copy(update={"server": server, "identities": identities, "other_servers": other_servers})
    )
    return text.replace("${", "$${").replace(_DOLLAR_PLACEHOLDER + "{", "${"), replacer.variables


class _SecretReplacer:
    """Replaces secrets with references to environment variables, and collects their names in `variables`."""

    def __init__(self) -> None:
        self.variables: list[str] = []

    def replace_server_secrets(self, server: Server, prefix: str) -> Server:
        masked = mask_server(server).model_copy(update={"secrets": []})
        masked.env = {key: self._add_variable(key) if MASK in value else value for key, value in masked.env.items()}
        masked.headers = {key: self._replace_masks(value, f"{prefix}_{key}") for key, value in masked.headers.items()}
        masked.command = masked.command and [self._replace_masks(word, f"{prefix}_secret") for word in masked.command]
        masked.url = masked.url and self._replace_masks(masked.url, f"{prefix}_secret")
        return masked

    def replace_identity_secrets(self, name: str, identity: Identity) -> Identity:
        env = {key: self._add_variable(f"{name}_{key}") for key in identity.env}
        headers = {
            key: self._replace_masks(mask_value(key, value, assume_secret=True), f"{name}_{key}")
            for key, value in identity.headers.items()
        }
        return identity.model_copy(update={"env": env, "headers": headers})

    def _add_variable(self, name: str) -> str:
        name = re.sub(r"\W", "_", name, flags=re.ASCII).upper()
        name = f"_{name}" if name[0].isdigit() else name
        self.variables.append(f"{name}_{len(self.variables) + 1}" if name in self.variables else name)
        return f"{_DOLLAR_PLACEHOLDER}{{{self.variables[-1]}}}"

    def _replace_masks(self, value: str, name: str) -> str:
        return re.sub(re.escape(MASK), lambda _: self._add_variable(name), value)
