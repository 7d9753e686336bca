"""Decoding of network scores into tags, lemmas and trees."""
