"""Benchmarks, behind `make bench`. docs/performance.md has their method and figures."""
