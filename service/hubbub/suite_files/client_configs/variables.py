"""Templates: strings with variable references in any client's syntax."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hubbub import Json
from hubbub.core.errors import HubbubError
from hubbub.core.files import read_text_file, resolve_path
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, PORT
from hubbub.suite_files.client_configs.dialects import UNKNOWN, ConfigDialect

DIRECTORY_FORMS = ("${workspaceFolder}", "${userHome}")
_PATTERNS_BY_FORM = {
    "${workspaceFolder}": r"\$\{(workspaceFolder(?:Basename)?|workspaceRoot|extensionPath|pathSeparator|/)\}",
    "${userHome}": r"\$\{(userHome)\}",
    "${env:X}": r"\$\{env:([^{}]+)\}",
    "${input:X}": r"\$\{input:([^{}]+)\}",
    "${X:-default}": r"\$\{([A-Za-z_]\w*:-[^{}]*)\}",
    "${X}": r"\$\{([^{}]+)\}",
    "${{ secrets.X }}": r"\$\{\{ *(?:secrets|vars)\.(\w+) *\}\}",
    "{env:X}": r"\{env:([^{}]+)\}",
    "{file:X}": r"\{file:([^{}]+)\}",
    "COPILOT_MCP_X": r"\A(COPILOT_MCP_\w+)\Z",
    "$X": r"\$([A-Z_][A-Z0-9_]*)\b",
    "%X%": r"%([A-Z_][A-Z0-9_]{2,})%",
}
_VARIABLE_PATTERN = re.compile("|".join(_PATTERNS_BY_FORM.values()))
_FORM_NAMES = list(_PATTERNS_BY_FORM)


@dataclass(frozen=True)
class ConfigVariable:
    name: str
    form: str = "${X}"
    default: str | None = None
    from_key: bool = False
    """Whether a key such as Codex's `env_vars` names it, instead of a reference inside a string."""

    def format_reference(self, form: str | None = None) -> str:
        form = form or self.form
        if form in DIRECTORY_FORMS:
            return f"${{{self.name}}}"
        if form == "COPILOT_MCP_X":
            return self.name
        before, after = form.replace("default", "").split("X")
        return before + self.name + after.replace(":-", f":-{self.default}")


Template = tuple[str | ConfigVariable, ...]


def parse_template(text: str, dialect: ConfigDialect, *, in_shell: bool = False) -> Template:
    """Splits `text` into literals and variables.

    A braced form is a variable in any dialect, unless `in_shell` and a shell would expand it. An unbraced form is a
    variable only if `dialect` supports it.
    """
    parts: list[str | ConfigVariable] = []
    position = 0
    for match in _VARIABLE_PATTERN.finditer(text):
        if match[0] in (PORT, CONVERSATION_ID):
            continue
        group = match.lastindex or 1
        form = _FORM_NAMES[group - 1]
        is_supported = form in (dialect.variables or ())
        if form == "$X" and dialect is UNKNOWN:
            is_supported = not in_shell and not text[: match.start()][-1:].isalnum()
        if is_supported or form == "COPILOT_MCP_X" or ("{" in form and not (in_shell and form.startswith("${X"))):
            name, has_default, default = match[group].partition(":-")
            parts += [text[position : match.start()], ConfigVariable(name, form, default if has_default else None)]
            position = match.end()
    return tuple(part for part in (*parts, text[position:]) if part)


def iter_variables(template: Template) -> Iterator[ConfigVariable]:
    return (part for part in template if isinstance(part, ConfigVariable))


def format_template(template: Template) -> str:
    return "".join(part if isinstance(part, str) else part.format_reference() for part in template)


def format_with_placeholders(template: Template) -> str:
    """Formats every variable as `${X}`, which secret detection ignores."""
    return "".join(part if isinstance(part, str) else "${X}" for part in template)


def to_environment_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_").upper()


@dataclass(frozen=True)
class VariableScope:
    """The sources of variable values. Pasted text has no `environ` and no `root`, so it reads nothing."""

    environ: Mapping[str, str] = field(default_factory=dict)
    root: Path | None = None
    inputs: Mapping[str, Json] = field(default_factory=dict)
    """VS Code's input declarations, by id."""

    def resolve_variable(self, variable: ConfigVariable) -> str | None:
        name = variable.name
        if variable.form in DIRECTORY_FORMS or name in ("CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR"):
            return self._resolve_directory_variable(name)
        if variable.form == "{file:X}":
            return self._read_file_variable(name)
        if variable.form == "${input:X}":
            default = self.inputs.get(name, {}).get("default")
            value = self.environ.get(name, self.environ.get(to_environment_name(name)))
            return default if value is None and isinstance(default, str) else value
        return self.environ.get(name) if variable.default is None else self.environ.get(name) or variable.default

    def resolve_relative_path(self, name: str) -> Path | None:
        return self.root and resolve_path(self.root, name)

    def _resolve_directory_variable(self, name: str) -> str | None:
        if self.root is None:
            return None
        values_by_name = {
            "userHome": Path.home(),
            "workspaceFolderBasename": self.root.name,
            "pathSeparator": "/",
            "/": "/",
        }
        return str(values_by_name.get(name, self.root))

    def _read_file_variable(self, name: str) -> str | None:
        path = self.resolve_relative_path(name)
        try:
            return read_text_file(path, 2**20).strip() if path else None
        except HubbubError:
            return None
