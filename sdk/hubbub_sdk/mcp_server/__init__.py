"""Hubbub as an MCP server, for coding agents."""
