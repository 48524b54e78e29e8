"""Parsing of MCP clients' config files. No server is started."""

from hubbub.suite_files.client_configs.loader import (
    ClientConfig,
    load_config,
    load_declared_server,
    load_declared_servers,
    load_server_from_config,
    parse_config,
    select_entry,
)

__all__ = [
    "ClientConfig",
    "load_config",
    "load_declared_server",
    "load_declared_servers",
    "load_server_from_config",
    "parse_config",
    "select_entry",
]
