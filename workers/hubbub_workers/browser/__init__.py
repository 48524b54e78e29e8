"""MCP Apps in a worker: loading them, handling their requests, and measuring them in a headless browser."""
