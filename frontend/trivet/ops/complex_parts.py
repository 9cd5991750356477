"""The parts of complex numbers."""

__all__: list[str] = []
