"""Sentences, and reading and writing them."""
