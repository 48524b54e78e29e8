"""Handles the server's requests to the client: elicitation, sampling and roots."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from hubbub import Json
from hubbub.schemas.events import ServerRequestEvent
from hubbub_workers.mcp_client.errors import RpcError
from hubbub_workers.mcp_client.recorder import TrafficRecorder

ClientFeature = Literal["elicitation", "sampling", "roots"]
FeatureHandler = Callable[[ClientFeature, Json], Awaitable[Json]]

_FEATURE_BY_METHOD: dict[str, ClientFeature] = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
_USER_REJECTED_CODE = -1


class ServerRequestHandler:
    def __init__(
        self, capabilities: Json, feature_handler: FeatureHandler | None, roots: list[str], recorder: TrafficRecorder
    ) -> None:
        self._capabilities = capabilities
        self._feature_handler = feature_handler or partial(_build_default_response, roots)
        self._recorder = recorder

    async def handle_request(self, method: str, params: Json) -> Json:
        """Records the request and returns its result. Raises RpcError to reject it."""
        feature = _FEATURE_BY_METHOD.get(method)
        if feature is None or feature not in self._capabilities:
            if feature:
                self._record_request(feature, params, None)
            raise RpcError({"code": METHOD_NOT_FOUND, "message": f"The client does not support {method}"})
        if feature == "elicitation" and not self._has_mode(params.get("mode") or "form"):
            self._record_request(feature, params, None)
            raise RpcError({"code": INVALID_PARAMS, "message": "The client does not support this mode of elicitation"})
        try:
            response = await self._feature_handler(feature, params)
        except RpcError as error:
            self._record_request(feature, params, {"error": error.error})
            raise
        if feature == "elicitation":
            response = _apply_form_defaults(response, params)
        self._record_request(feature, params, response)
        return response

    def _has_mode(self, mode: object) -> bool:
        declared_modes = self._capabilities["elicitation"] or {}
        # A capability without modes predates them, and means form mode.
        return mode in ([name for name in ("form", "url") if name in declared_modes] or ["form"])

    def _record_request(self, feature: ClientFeature, params: Json, response: Json | None) -> None:
        sanitized_response = self._recorder.sanitize_value(response)
        self._recorder.trace.add_event(
            ServerRequestEvent(
                feature=feature, request=params, answer=sanitized_response, connection=self._recorder.connection_index
            )
        )


async def _build_default_response(roots: list[str], feature: ClientFeature, _: Json) -> Json:
    if feature == "roots":
        return {"roots": [{"uri": uri} for uri in roots]}
    if feature == "elicitation":
        return {"action": "cancel"}
    raise RpcError({"code": _USER_REJECTED_CODE, "message": "User rejected sampling request"})


def _apply_form_defaults(response: Json, params: Json) -> Json:
    """Adds the default of each field that the user did not fill in, as a real client's prefilled form does."""
    match response, params:
        case {"action": "accept"}, {"requestedSchema": {"properties": dict(fields)}}:
            defaults = {
                name: field["default"]
                for name, field in fields.items()
                if isinstance(field, dict) and field.get("default") is not None
            }
            return {**response, "content": defaults | (response.get("content") or {})}
    return response
