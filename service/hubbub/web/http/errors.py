"""Converts exceptions to the JSON error response, or to an error page for a browser."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from hubbub.core.errors import HubbubError, InvalidInputError, NotFoundError, UnauthorizedError
from hubbub.core.text import remove_cli_hints
from hubbub.core.validation_messages import describe_validation_error
from hubbub.db.database import DatabaseUnavailableError

log = logging.getLogger(__name__)
API_PREFIX = "/api/v1"
_MAX_FIELD_ERRORS = 20


class FieldErrorDetail(BaseModel):
    field: str
    message: str


class ErrorDetail(BaseModel):
    code: str = Field(description="A stable identifier, such as `not-found` or `invalid`.")
    message: str
    fields: list[FieldErrorDetail] = Field(description="The error of each field, if `code` is `invalid`.")


class ErrorResponse(BaseModel):
    error: ErrorDetail


class InvalidFieldsError(InvalidInputError):
    def __init__(self, errors: Sequence[Mapping[str, Any]]) -> None:
        """Convert Pydantic's `errors`. Their input values are omitted, since they may be secrets."""
        self.fields = [
            FieldErrorDetail(field=_format_field_path(error["loc"]), message=describe_validation_error(error))
            for error in errors[:_MAX_FIELD_ERRORS]
        ]
        super().__init__("; ".join(f"{detail.field}: {detail.message}".removeprefix(": ") for detail in self.fields))


def _format_field_path(location: Sequence[str | int]) -> str:
    """Join `location` with dots, omitting Pydantic's labels of union members, such as `literal['ok']`."""
    return ".".join(part for part in map(str, location) if not part.endswith("]"))[:200]


class MethodNotAllowedError(HubbubError):
    status = 405
    code = "wrong-method"


def register_error_handlers(app: FastAPI) -> None:
    for exception_type in (HubbubError, RequestValidationError, HTTPException):
        app.add_exception_handler(exception_type, build_error_response)


def build_error_response(request: Request, exception: Exception) -> Response:
    error = _convert_exception(request, exception)
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith(f"{API_PREFIX}/"):
        if isinstance(error, UnauthorizedError) and request.url.path != "/metrics":
            current_url = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
            return RedirectResponse(
                "/sign-in" + ("" if current_url == "/" else f"?{urlencode({'next': current_url})}"), 303
            )
        return request.app.state.render_error_page(request, error)  # type: ignore[no-any-return]
    headers = dict(exception.headers or {}) if isinstance(exception, HTTPException) else {}
    if isinstance(error, UnauthorizedError):
        headers["WWW-Authenticate"] = "Bearer"
    message = str(error).encode(errors="replace").decode()
    if not request.url.path.startswith(f"{API_PREFIX}/"):
        message = remove_cli_hints(message)
    detail = ErrorDetail(code=error.code, message=message, fields=getattr(error, "fields", []))
    return Response(ErrorResponse(error=detail).model_dump_json(), error.status, headers, "application/json")


def _convert_exception(request: Request, exception: Exception) -> HubbubError:
    match exception:
        case DatabaseUnavailableError():
            log.error("%s", exception)
            return DatabaseUnavailableError("the database is unreachable or read-only; the service's log has the cause")
        case HubbubError():
            return exception
        case RequestValidationError(body=bytes()):
            return InvalidInputError("send the body as JSON, with Content-Type: application/json")
        case RequestValidationError():
            return InvalidFieldsError(
                [{**error, "loc": error["loc"][1:] or error["loc"]} for error in exception.errors()]
            )
        case HTTPException(status_code=404):
            return NotFoundError("no route matches this path")
        case HTTPException(status_code=405):
            return MethodNotAllowedError(f"method {request.method} is not allowed for this path")
        case HTTPException():
            return InvalidInputError(exception.detail)
    return HubbubError(f"Hubbub failed with {type(exception).__name__}; the service's log has the details")
