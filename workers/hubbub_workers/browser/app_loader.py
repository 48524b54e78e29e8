"""Reads an app's resource, and records either the open event or the step that failed."""

from contextlib import suppress

from hubbub import Json
from hubbub.apps.resources import APP_MIME_TYPE, can_render_resource, get_app_uri, get_resource_html
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import AppViewEvent, ToolCallEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.mcp_client import McpConnection, RpcError, ServerFaultError

_MAX_RESOURCE_PAGES = 5


class _AppLoadError(Exception):
    def __init__(self, step: str, detail: str) -> None:
        self.problem = {"step": step, "detail": detail[:1000]}


class AppLoader:
    """Loads the apps of one trace. Each resource is read and recorded once."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._resources: dict[str, Json] = {}

    async def load_app(
        self, tool: Json, call: ToolCallEvent | None, profile: ClientProfile, connection: McpConnection
    ) -> AppViewEvent | None:
        """Returns the recorded event, or None if `profile` shows no app for `tool` or the server faulted."""
        if (uri := get_app_uri(tool, profile)) is None:
            return None
        view = AppViewEvent(tool=tool["name"], uri=uri, client=profile.name, call=call.seq if call else None)
        try:
            if uri not in self._resources:
                view.resource = self._resources[uri] = await _read_app_resource(uri, connection)
            _validate_app_resource(self._resources[uri], profile)
        except _AppLoadError as failure:
            view.problem = failure.problem
        except ServerFaultError:
            return None
        return self._trace.add_event(view)


async def _read_app_resource(uri: str, connection: McpConnection) -> Json:
    if not uri.startswith("ui://"):
        raise _AppLoadError("uri", f"The tool names {uri!r} as its app, which does not begin with ui://.")
    try:
        contents = (await connection.send_request("resources/read", {"uri": uri})).get("contents")
    except RpcError as error:
        app_uris = [
            name for entry in await _list_resources(connection) if (name := str(entry.get("uri"))).startswith("ui://")
        ]
        hint = f" It lists {', '.join(app_uris[:5])}." if app_uris else ""
        raise _AppLoadError("uri", f"The server refused to read {uri}: {error}.{hint}") from None
    items = [item for item in contents if isinstance(item, dict) and item] if isinstance(contents, list) else []
    if not items:
        raise _AppLoadError("uri", f"The server returned no contents for {uri}.")
    resource = next((item for item in items if item.get("uri") == uri), items[0])
    if not resource.get("_meta"):
        # The metadata may be in the resources/list entry instead.
        entries = (entry for entry in await _list_resources(connection) if entry.get("uri") == uri and "_meta" in entry)
        return resource | next(({"_meta": entry["_meta"]} for entry in entries), {})
    return resource


async def _list_resources(connection: McpConnection) -> list[Json]:
    entries: list[Json] = []
    params: Json = {}
    with suppress(RpcError):
        for _ in range(_MAX_RESOURCE_PAGES if "resources" in connection.info.capabilities else 0):
            page = await connection.send_request("resources/list", params)
            if isinstance(resources := page.get("resources"), list):
                entries += [entry for entry in resources if isinstance(entry, dict)]
            if (cursor := connection.get_next_cursor(page)) is None:
                break
            params = {"cursor": cursor}
    return entries


def _validate_app_resource(resource: Json, profile: ClientProfile) -> None:
    if not can_render_resource(resource, profile):
        mime_description = f"the MIME type {resource['mimeType']}" if resource.get("mimeType") else "no MIME type"
        raise _AppLoadError(
            "mime-type", f"The resource's contents have {mime_description}, and an app needs {APP_MIME_TYPE}."
        )
    if not get_resource_html(resource).strip():
        raise _AppLoadError("html", "The resource has no HTML in `text`, nor in `blob` as base64.")
