"""The configuration with which the bridge renders one app as a given client would."""

from collections.abc import Sequence

from hubbub import Json
from hubbub.apps.csp import build_sandbox_query, get_granted_domains
from hubbub.apps.resources import OPENAI_MIME_TYPE, get_mime_type, get_resource_html, get_ui_metadata
from hubbub.apps.style_variables import build_style_variables
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import AppViewEvent, ToolCallEvent, ToolsListedEvent, TraceEvent
from hubbub.schemas.trace import filter_events, index_tools_by_name

APPS_PROTOCOL_VERSION = "2026-01-26"
_CAPABILITIES_BY_FEATURE: dict[str, Json] = {
    "open-links": {"openLinks": {}},
    "server-tools": {"serverTools": {}},
    "server-resources": {"serverResources": {}},
    "logging": {"logging": {}},
    "update-model-context": {"updateModelContext": {"text": {}, "structuredContent": {}}},
    "download-file": {"downloadFile": {}},
}


def build_launch_config(events: Sequence[TraceEvent], seq: int, profile: ClientProfile) -> Json | None:
    """Returns None unless the event at `seq` opened an app. `events` must start at the beginning of the trace."""
    view = events[seq] if 0 <= seq < len(events) else None
    if not (
        isinstance(view, AppViewEvent)
        and view.is_open_event
        and (resource := find_app_resource(events[: seq + 1], view.uri))
    ):
        return None
    call = None if view.call is None else events[view.call]
    return {
        "title": f"The app of {view.tool}",
        "html": get_resource_html(resource),
        "sandbox": {"query": build_sandbox_query(resource, profile), "flags": profile.app_sandbox},
        "openai": profile.app_openai,
        "openaiOnly": get_mime_type(resource) == OPENAI_MIME_TYPE,
        "frame": {"width": profile.app_frame.width, "maxHeight": profile.app_frame.max_height},
        "backgrounds": profile.app_backgrounds.model_dump(),
        "border": get_ui_metadata(resource, "prefersBorder") is not False,
        "notices": profile.app_notices,
        "fillsInput": profile.app_message == "fill-input",
        "host": {
            "protocolVersion": APPS_PROTOCOL_VERSION,
            "hostInfo": {"name": profile.app_host.name, "version": profile.app_host.version or "1.0.0"},
            "hostCapabilities": _build_host_capabilities(resource, profile),
            "hostContext": _build_host_context(profile, _find_tool_definition(events[:seq], view.tool)),
        },
        "call": _serialize_call(call) if isinstance(call, ToolCallEvent) else None,
    }


def find_app_resource(events: Sequence[TraceEvent], uri: str) -> Json | None:
    return next(
        (view.resource for view in filter_events(AppViewEvent, events) if view.uri == uri and view.resource), None
    )


def _build_host_capabilities(resource: Json, profile: ClientProfile) -> Json:
    capabilities = {
        name: value for feature in profile.app_features for name, value in _CAPABILITIES_BY_FEATURE[feature].items()
    }
    if profile.app_message != "refuse":
        capabilities["message"] = {"text": {}}
    requested_permissions = get_ui_metadata(resource, "permissions")
    permissions: Json = {
        name: {}
        for name in profile.app_permissions
        if isinstance(requested_permissions, dict) and name in requested_permissions
    }
    return capabilities | {"sandbox": {"permissions": permissions, "csp": get_granted_domains(resource, profile)}}


def _build_host_context(profile: ClientProfile, tool: Json | None) -> Json:
    """Omits the theme, size and locale, which the bridge adds in the browser."""
    context: Json = {
        "availableDisplayModes": profile.app_display_modes,
        "platform": profile.app_platform,
        "userAgent": profile.app_host.name,
    }
    if profile.app_style_variables:
        context["styles"] = {"variables": build_style_variables(profile.app_backgrounds)}
    if tool and "tool-info" in profile.app_notices:
        context["toolInfo"] = {"tool": tool}
    return context


def _find_tool_definition(events: Sequence[TraceEvent], name: str) -> Json | None:
    return index_tools_by_name(reversed(filter_events(ToolsListedEvent, events))).get(name)


def _serialize_call(call: ToolCallEvent) -> Json:
    if call.result is not None:
        return {"arguments": call.arguments, "result": call.result}
    return {"arguments": call.arguments, "cancelled": str((call.error or {}).get("message", "The call failed"))}
