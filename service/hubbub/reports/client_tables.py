"""Formats client profiles as comparison tables and as lists of facts."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from hubbub import Json
from hubbub.schemas.clients.facts import UNEMULATED_GRADES, ClientFact
from hubbub.schemas.clients.fields import AppFrameSize, ResultLimit, ToolDeferral, ToolNameCheck, ToolNaming
from hubbub.schemas.clients.profile import ClientBehaviour, ClientProfile

UNKNOWN = "unknown"
SINGLE_REPORT_MARKER = "*"
LEGEND = f"{SINGLE_REPORT_MARKER} is based on one user's report. Where a value is {UNKNOWN}, spec's is emulated."


def _format_boolean(value: bool) -> str:
    return "yes" if value else "no"


def _format_naming(naming: ToolNaming) -> str:
    return naming.template + (f", {naming.limit}" if naming.limit else "")


def _format_name_check(check: ToolNameCheck | None) -> str:
    if check is None:
        return "none"
    return f"over {check.limit}{' with the server' * check.counts_server}{', symbols' * bool(check.punctuation)}"


def _format_deferral(deferral: ToolDeferral | None) -> str:
    return "no" if deferral is None else "always" if deferral.from_tools == 1 else f"from {deferral.from_tools} tools"


def _format_result_limit(limit: ResultLimit | None) -> str:
    return "whole" if limit is None else f"{'file' if limit.reader else 'cut'} over {limit.size:,} {limit.unit}"


def _format_capabilities(capabilities: Json) -> str:
    return ", ".join(name for name in ("elicitation", "sampling", "roots") if name in capabilities) or "none"


def _format_frame_size(frame: AppFrameSize) -> str:
    return f"{frame.width} x {frame.max_height}"


TABLE_COLUMNS: dict[str, dict[str, tuple[str, Callable[[Any], str]]]] = {
    "Connecting": {
        "Protocol": ("protocol", str),
        "Transports": ("transports", ", ".join),
        "Declares": ("capabilities", _format_capabilities),
        "Timeout": ("timeout", lambda seconds: f"{seconds:,.0f} s" if seconds else "none"),
    },
    "Names": {
        "The model sees, and its length": ("naming", _format_naming),
        "Refused": ("name_check", _format_name_check),
    },
    "What the model is offered": {
        "Pages": ("pages", str),
        "List changes": ("list_changes", _format_boolean),
        "Deferred": ("deferral", _format_deferral),
        "Instructions": ("instructions", _format_boolean),
    },
    "Calls and results": {
        "Asks first": ("approval", str),
        "Result half": ("result_half", str),
        "Large result": ("result_limit", _format_result_limit),
    },
    "Apps": {
        "Renders": ("apps", _format_boolean),
        "Frame": ("app_frame", _format_frame_size),
        "Modes": ("app_display_modes", ", ".join),
        "ui/message": ("app_message", str),
    },
}


def build_comparison_tables(profiles: Iterable[ClientProfile]) -> dict[str, list[list[str]]]:
    """Return the tables by title. The first row of each is its header."""
    profiles = list(profiles)
    versions = [[profile.name, version] for profile in profiles if (version := profile.measured_version)]
    return {"Measured clients": [["Client", "Version"], *versions]} | {
        title: [
            ["Client", *columns],
            *([profile.name, *(_format_cell(profile, *column) for column in columns.values())] for profile in profiles),
        ]
        for title, columns in TABLE_COLUMNS.items()
    }


def _format_cell(profile: ClientProfile, key: str, format_value: Callable[[Any], str]) -> str:
    grade = profile.get_evidence_grade(key)
    if not is_key_applicable(profile, key):
        return "-"
    if grade == UNKNOWN or grade in UNEMULATED_GRADES:
        return UNKNOWN
    return format_value(getattr(profile, key)) + SINGLE_REPORT_MARKER * (grade == "report")


def is_key_applicable(profile: ClientProfile, key: str) -> bool:
    """Return False for the app settings of a client that renders no apps."""
    return profile.apps or not key.startswith("app_") or key == "app_only_tools"


def describe_profile(profile: ClientProfile) -> Json:
    """Return each key with its evidence. `value` is what the source states, and `emulated` is what Hubbub does."""
    emulated = profile.model_dump(mode="json", include=set(ClientBehaviour.model_fields))
    facts = {
        key: {
            "about": field.description,
            "emulated": emulated[key],
            **asdict(profile.facts.get(key, ClientFact(None, "unknown"))),
        }
        for key, field in ClientBehaviour.model_fields.items()
    }
    return {"name": profile.name, "title": profile.title, "measured_version": profile.measured_version, "facts": facts}
