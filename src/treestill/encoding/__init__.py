"""Columns to labels and back, and tree decoding."""
