"""Text streams, atomic writes and locked directories."""
