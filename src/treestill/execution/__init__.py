"""Parsing of files, in local processes or on Ray."""
