"""Schemas of the stored files, and the lookup of models by name."""
