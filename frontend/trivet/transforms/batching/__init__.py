"""`vmap`, in the frontend, so that every backend has it."""

from trivet.transforms.batching import rules_composites, rules_primitives
from trivet.transforms.batching.mapping import vmap

__all__ = ["vmap"]

_REGISTERED = rules_composites, rules_primitives
