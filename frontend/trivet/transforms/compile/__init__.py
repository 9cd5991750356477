"""`compile`: run a function once while logging the backend's calls, then repeat just those."""

from trivet.transforms.compile.compiled import compile

__all__ = ["compile"]
