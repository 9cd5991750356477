"""Tensors, operations, and the way from a call to a backend."""
