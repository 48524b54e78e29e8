"""The names under which the model sees the server's tools."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from hubbub.schemas.clients.fields import ToolNameCheck, ToolNaming
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange
from hubbub_workers.emulation.rules import build_change, is_in_model_family

_MAX_PROVIDER_NAME_CHARS = 64
_MAX_CLAUDE_NAME_CHARS = 128
# Punycode takes quadratic time, and no client keeps this much of a name.
_MAX_PUNYCODE_CHARS = 256


def is_name_accepted(tool: str, server: str, profile: ClientProfile, changes: list[ClientChange]) -> bool:
    check = profile.name_check
    if check and (problem := _find_name_error(tool, server, check)):
        detail = f"the name `{tool[:200]}` is refused: {problem}"
        changes.append(
            build_change(
                "name-rejected", detail, tool=tool, lost=check.loses, grade=profile.get_evidence_grade("name_check")
            )
        )
        return False
    return True


def _find_name_error(tool: str, server: str, check: ToolNameCheck) -> str | None:
    if len(tool) + len(server) * check.counts_server > check.limit:
        condition = f"if the server is configured as `{server}`, the full name" if check.counts_server else "it"
        return f"{condition} is over {check.limit} characters"
    if _replace_invalid_chars(tool, check.punctuation, "") != tool:
        return f"it may hold only letters, digits and {' '.join(check.punctuation or '')}"
    return None


def build_client_names(
    tools: Iterable[str], server: str, profile: ClientProfile, changes: list[ClientChange]
) -> dict[str, str]:
    """Maps each client-side name to the server's tool name. A tool that is shadowed in a collision is omitted."""
    naming, grade = profile.naming, profile.get_evidence_grade("naming")
    server_label = _encode_name(server.lower() if naming.lowercase_server else server, naming)[: naming.server_limit]
    template = naming.template.replace("{server}", server_label)
    preferred_names = {
        tool: _truncate_name(template.replace("{tool}", _encode_name(tool, naming)), tool, naming) for tool in tools
    }
    name_counts = Counter(preferred_names.values())
    name_generator = _UniqueNameGenerator(name_counts, naming.limit)
    names: dict[str, str] = {}
    for tool, name in preferred_names.items():
        if name_counts[name] > 1 and (naming.clash == "hash" or (naming.clash == "number" and name in names)):
            name = (
                _append_hash(name, tool, naming.limit) if naming.clash == "hash" else name_generator.generate_name(name)
            )
            changes.append(
                build_change("name-clash", f"it shared its name, and became `{name}`", tool=tool, grade=grade)
            )
        elif name in names:
            kept_tool, dropped_tool = (tool, names[name]) if naming.clash == "keep-last" else (names[name], tool)
            detail = f"`{dropped_tool}` and `{kept_tool}` both become `{name}`, and only `{kept_tool}` can be called"
            changes.append(build_change("name-clash", detail, tool=dropped_tool, lost="tool", grade=grade))
            tool = kept_tool
        elif name != template.replace("{tool}", tool):
            changes.append(build_change("name-rewritten", f"the model sees it as `{name}`", tool=tool, grade=grade))
        names[name] = tool
    return names


def resolve_server_clash(
    name: str, server: str, tool: str, naming: ToolNaming, taken_names: Iterable[str]
) -> str | None:
    """Returns a new name for a `tool` whose `name` another server has taken, or None if the client keeps only one."""
    if naming.clash == "hash":
        name = _append_hash(name, f"{server}/{tool}", naming.limit)
    elif "{server}" not in naming.template:
        # Such a profile states no rule for several servers, and dropping a tool would be a guess.
        name = _truncate_name(f"{_encode_name(server, naming)}_{name}", tool, naming)
    elif naming.clash != "number":
        return None
    return _UniqueNameGenerator(taken_names, naming.limit).generate_name(name)


def build_provider_names(
    names: dict[str, str], reserved: Iterable[str], model: str | None, changes: list[ClientChange]
) -> dict[str, str]:
    """Returns `names`, renaming those that the provider of `model` would reject or that are in `reserved`."""
    taken_names = set(reserved)
    name_generator = _UniqueNameGenerator([*taken_names, *names], _MAX_PROVIDER_NAME_CHARS)
    provider_names = {}
    for name, tool in names.items():
        safe_name = _sanitize_for_provider(name, model)
        if safe_name in taken_names or (safe_name != name and name_generator.is_taken(safe_name)):
            safe_name = name_generator.generate_name(safe_name)
        if safe_name != name:
            changes.append(build_change("name-for-provider", f"`{name[:200]}` is sent as `{safe_name}`", tool=tool))
        name_generator.reserve_name(safe_name)
        provider_names[safe_name] = tool
    return provider_names


def _sanitize_for_provider(name: str, model: str | None) -> str:
    if model is None:
        return name
    if is_in_model_family(model, ["gemini"]):
        safe_name = re.sub(r"^(?=[^A-Za-z_])", "_", _replace_invalid_chars(name, "_-.:", "_"))
    else:
        safe_name = _replace_invalid_chars(name, "_-", "_")
    max_chars = _MAX_CLAUDE_NAME_CHARS if model.startswith(("anthropic/", "claude")) else _MAX_PROVIDER_NAME_CHARS
    return safe_name if len(safe_name) <= max_chars else _append_hash(safe_name, name, max_chars)


def _encode_name(name: str, naming: ToolNaming) -> str:
    if naming.punycode and not name.isascii():
        name = name[:_MAX_PUNYCODE_CHARS].encode("punycode").decode()
    return _replace_invalid_chars(name, naming.punctuation, naming.replacement)


def _replace_invalid_chars(name: str, punctuation: str | None, replacement: str) -> str:
    return name if punctuation is None else re.sub(f"[^A-Za-z0-9{re.escape(punctuation)}]", replacement, name)


def _truncate_name(name: str, tool: str, naming: ToolNaming) -> str:
    if naming.limit is None or len(name) <= naming.limit:
        return name
    if naming.overflow == "ellipsis":
        half = (naming.limit - 3) // 2
        return f"{name[:half]}...{name[-half:]}"
    return _append_hash(name, tool, naming.limit) if naming.overflow == "hash" else name[: naming.limit]


def _append_hash(name: str, identity: str, limit: int | None) -> str:
    return _append_suffix(name, f"_{hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()[:12]}", limit)


def _append_suffix(name: str, suffix: str, limit: int | None) -> str:
    return name[: limit and limit - len(suffix)] + suffix


class _UniqueNameGenerator:
    """Generates unused names by appending a number."""

    def __init__(self, taken_names: Iterable[str], limit: int | None) -> None:
        self._taken = set(taken_names)
        self._limit = limit
        self._last: Counter[str] = Counter()

    def is_taken(self, name: str) -> bool:
        return name in self._taken

    def reserve_name(self, name: str) -> None:
        self._taken.add(name)

    def generate_name(self, name: str) -> str:
        candidate = name
        while self.is_taken(candidate):
            self._last[name] += 1
            candidate = _append_suffix(name, str(self._last[name] + 1), self._limit)
        self.reserve_name(candidate)
        return candidate
