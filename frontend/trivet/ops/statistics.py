"""Order statistics and differences."""

__all__: list[str] = []
