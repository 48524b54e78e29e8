"""The MCP Apps host: the bridge scripts in static/, and their configuration from a client profile and a trace."""
