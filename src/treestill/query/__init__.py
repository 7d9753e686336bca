"""Corpus search with requests in the syntax of Grew."""
