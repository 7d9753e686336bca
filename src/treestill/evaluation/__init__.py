"""Scores, significance tests and error analysis."""
