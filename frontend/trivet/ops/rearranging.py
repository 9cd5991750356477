"""Repeating, rolling, padding and splitting."""

__all__: list[str] = []
