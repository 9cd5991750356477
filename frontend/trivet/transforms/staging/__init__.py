"""Transforms that log a function's operations once, and run the log again: `checkpoint`, `scan`."""

from trivet.transforms.staging.checkpoint import checkpoint
from trivet.transforms.staging.scan import scan

__all__ = ["checkpoint", "scan"]
