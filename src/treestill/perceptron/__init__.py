"""A second-order graph-based parser and its taggers, in numba. Needs the `perceptron` extra."""
