"""Decides whether a goal was met, by expectations or by a judge model."""
