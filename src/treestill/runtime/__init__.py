"""Model folders and inference. Nothing here imports torch."""
