"""Loading and lookup of built-in and custom client profiles."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files

import yaml

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import decode_lenient_json, format_json
from hubbub.core.text import format_suggestion
from hubbub.schemas.clients.facts import UNEMULATED_GRADES, ClientFact
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.suite_files.clients.inheritance import extend_profile
from hubbub.suite_files.clients.native import NATIVE_CLIENT_NAMES, NATIVE_PREFIX, get_profile_name, is_native_client

BASE_PROFILE_NAME = "spec"


def load_profiles(custom: Sequence[Json] = ()) -> dict[str, ClientProfile]:
    """Returns the built-in profiles, `spec` first, then the `custom` ones. Equal input returns identical objects."""
    if not custom:
        return dict(_load_built_in_profiles())
    return dict(_load_custom_profiles(format_json(custom, default=str)))


def select_profiles(options: SuiteOptions) -> dict[str, ClientProfile]:
    """Returns the profiles that `options.clients` names, with `all` expanded."""
    profiles = load_profiles(options.profiles)
    selected: dict[str, ClientProfile] = {}
    for name in options.clients:
        for profile in profiles.values() if name.lower() == "all" else [get_profile(name, profiles)]:
            selected[profile.name] = profile
    return selected


def get_profile(name: str, profiles: dict[str, ClientProfile]) -> ClientProfile:
    """A native client's name yields its built-in profile under that name, although `profiles` does not list it."""
    if is_native_client(name.lower()):
        profiles = load_native_profiles()
    if name.lower() not in profiles:
        raise InvalidInputError(
            f"no client is named {name!r}" + (format_suggestion(name, profiles) or f"; there are {', '.join(profiles)}")
        )
    return profiles[name.lower()]


@cache
def load_native_profiles() -> dict[str, ClientProfile]:
    """The profile of each native client supplies the handshake and the approval policy of Hubbub's MCP proxy."""
    profiles = {}
    for name in (NATIVE_PREFIX + name for name in NATIVE_CLIENT_NAMES):
        profile = _load_built_in_profiles()[get_profile_name(name)]
        profiles[name] = profile.model_copy(update={"name": name, "title": f"{profile.title} (native)"})
    return profiles


@cache
def _load_built_in_profiles() -> dict[str, ClientProfile]:
    documents = {
        file.name.removesuffix(".yaml"): yaml.load(file.read_bytes(), yaml.CSafeLoader)
        for file in files(__package__).joinpath("profiles").iterdir()
        if file.name.endswith(".yaml")
    }
    base = documents.pop(BASE_PROFILE_NAME)
    facts = {key: ClientFact(value, "spec", base["source"], base["date"]) for key, value in base["values"].items()}
    profiles = {
        BASE_PROFILE_NAME: ClientProfile(name=BASE_PROFILE_NAME, title=base["title"], facts=facts, **base["values"])
    }
    for name, document in sorted(documents.items()):
        facts = {key: _parse_fact(entry, document["sources"]) for key, entry in document["facts"].items()}
        values = {key: fact.value for key, fact in facts.items() if fact.grade not in UNEMULATED_GRADES}
        profiles[name] = ClientProfile(name=name, title=document["title"], facts=facts, **base["values"] | values)
    return profiles


def _parse_fact(entry: Json, sources: Json) -> ClientFact:
    source = sources[entry["source"]]
    return ClientFact(
        entry["value"],
        entry["grade"],
        source["url"],
        str(source["date"]),
        entry.get("note", ""),
        source.get("version", ""),
    )


@lru_cache(64)
def _load_custom_profiles(custom: str) -> dict[str, ClientProfile]:
    profiles = dict(_load_built_in_profiles())
    custom_names: set[str] = set()
    for index, entry in enumerate(decode_lenient_json(custom)):
        try:
            name = entry.pop("name", None)
            if not isinstance(name, str) or name == "all":
                raise InvalidInputError("it needs a `name`, other than `all`")
            if name in custom_names:
                raise InvalidInputError(f"an earlier profile is also named {name!r}")
            base = get_profile(str(entry.pop("extends", name if name in profiles else BASE_PROFILE_NAME)), profiles)
            profiles[name] = extend_profile(base, name, entry)
            custom_names.add(name)
        except InvalidInputError as error:
            raise InvalidInputError(f"profiles[{index}]: {error}") from None
    return profiles
