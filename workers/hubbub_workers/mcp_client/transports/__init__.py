"""The stdio, Streamable HTTP and SSE transports."""
