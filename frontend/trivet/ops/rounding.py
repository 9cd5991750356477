"""Rounding, signs and neighbouring floats."""

__all__: list[str] = []
