"""`hubbub record`: proxies that forward a real client's traffic unchanged, and store it as a trace."""
