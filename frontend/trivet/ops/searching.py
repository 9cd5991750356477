"""Finding elements and positions."""

__all__: list[str] = []
