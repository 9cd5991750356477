"""Primitives, recorded as a graph."""
