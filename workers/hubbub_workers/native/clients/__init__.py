"""One module for each native client: its pinned release, its locked-down configuration and its session protocol."""
