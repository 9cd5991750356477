"""Distinct values, membership and counts."""

__all__: list[str] = []
