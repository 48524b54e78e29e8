"""Detects design problems that an assistant works around, and measures their cost. No model is called."""
