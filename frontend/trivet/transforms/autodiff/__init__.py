"""Differentiation, in the frontend, so that every backend has it.

`custom` and `jacobians` build on `batching`, which imports this package, so it omits them.
"""

from trivet.transforms.autodiff import (
    rules_complex,
    rules_elementwise,
    rules_linalg,
    rules_movement,
    rules_reductions,
    rules_spectra,
)
from trivet.transforms.autodiff.forward import jvp
from trivet.transforms.autodiff.gradients import grad, value_and_grad, vjp
from trivet.transforms.branches import register_tree
from trivet.transforms.trees import tree_leaves, tree_map, tree_paths

__all__ = [
    "grad", "jvp", "register_tree", "tree_leaves", "tree_map", "tree_paths", "value_and_grad",
    "vjp",
]  # fmt: skip

_REGISTERED = (
    rules_complex, rules_elementwise, rules_linalg, rules_movement, rules_reductions, rules_spectra,
)  # fmt: skip
