"""Tests and reviews the causes that a run's conversations suggest."""
