"""Combines a suite's server with another definition: a declared server, a config file's entry or a CLI target."""

from hubbub.core.http import merge_headers
from hubbub.schemas.suite.server import Server

ADDRESS_FIELDS = {"command", "start", "cwd", "url", "transport", "config", "declared"}
CONNECTION_FIELDS = ADDRESS_FIELDS | {"env", "headers", "oauth", "secrets"}


def overlay_server(base: Server, override: Server) -> Server:
    """Returns `base` at the address of `override`.

    Credentials are merged, and those of `override` take precedence. A tool is offered only if both definitions offer
    it. All other fields, such as the name and the permissions, are those of `base`.
    """
    tools = override.tools if base.tools is None else [name for name in base.tools if override.is_tool_enabled(name)]
    return base.model_copy(
        update={
            **{field: getattr(override, field) for field in ADDRESS_FIELDS},
            "env": base.env | override.env,
            "headers": merge_headers(base.headers, override.headers),
            "oauth": override.oauth or base.oauth,
            "secrets": list(dict.fromkeys(base.secrets + override.secrets)),
            "tools": tools,
            "exclude_tools": list(dict.fromkeys(base.exclude_tools + override.exclude_tools)),
        }
    )
