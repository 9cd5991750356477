"""What dtypes and devices there are, and what they hold."""

__all__: list[str] = []
