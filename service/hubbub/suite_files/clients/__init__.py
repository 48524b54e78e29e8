"""Client profiles, which describe each MCP client's behaviour as data."""
