"""Adds the bearer token scheme and the error response schema, which all routes share, to the OpenAPI document."""

from fastapi import FastAPI
from fastapi.openapi.constants import REF_PREFIX, REF_TEMPLATE

from hubbub import Json
from hubbub.web.http.errors import ErrorResponse

_ERROR_CONTENT = {"application/json": {"schema": {"$ref": f"{REF_PREFIX}Failure"}}}
ERROR_RESPONSES: dict[int | str, Json] = {
    "4XX": {"description": "Client error", "content": _ERROR_CONTENT},
    "5XX": {"description": "Server error", "content": _ERROR_CONTENT},
}


class HubbubApp(FastAPI):
    def openapi(self) -> Json:
        document = super().openapi()
        error_schema = ErrorResponse.model_json_schema(ref_template=REF_TEMPLATE)
        document["components"]["schemas"] |= {**error_schema.pop("$defs"), "Failure": error_schema}
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document
