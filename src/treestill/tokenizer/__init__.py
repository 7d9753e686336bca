"""Text to sentences and words, learned from a treebank."""
