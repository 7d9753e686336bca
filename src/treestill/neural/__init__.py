"""The torch networks, their training and their export."""
