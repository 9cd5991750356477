"""Saving tensors to files, and loading them."""

__all__: list[str] = []
