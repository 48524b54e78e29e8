"""A client's built-in tools. Their descriptions are short, because they cost tokens on every model call."""

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile


def build_builtin_functions(profile: ClientProfile, *, resources: bool) -> dict[str, Json]:
    """Returns the built-in functions by name, except the search tool. `resources` is the server's capability."""
    functions = [_build_function(name, rival.about, *rival.takes) for name, rival in profile.rivals.items()]
    if profile.result_limit and profile.result_limit.reader:
        reader = _build_function(profile.result_limit.reader, "Read a file.", "path")
        reader["parameters"]["properties"]["offset"] = {"type": "integer"}
        functions.append(reader)
    if resources and (names := profile.resource_tools):
        functions.append(_build_function(names.list, "List the MCP server's resources."))
        functions.append(_build_function(names.read, "Read an MCP resource.", "uri"))
        if names.templates:
            functions.append(_build_function(names.templates, "List the MCP server's resource templates."))
    return {function["name"]: function for function in functions}


def build_search_function(name: str, server: str) -> Json:
    return _build_function(
        name, f"Find and load tools of the MCP server {server}, by name or by what they do.", "query"
    )


def wrap_function(function: Json) -> Json:
    return {"type": "function", "function": function}


def _build_function(name: str, description: str, *string_parameters: str) -> Json:
    parameters: Json = {
        "type": "object",
        "properties": {parameter: {"type": "string"} for parameter in string_parameters},
    }
    return {"name": name, "description": description, "parameters": parameters}
