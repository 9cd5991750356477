"""Random numbers from explicit keys.

A draw is a pure function of its key and arguments, and the same on every backend. Use a key once,
and get new ones from `split` or `fold_in`.
"""

from trivet.random.continuous import normal, uniform
from trivet.random.discrete import bernoulli, categorical, integers, permutation
from trivet.random.keys import fold_in, key, split

__all__ = [
    "bernoulli", "categorical", "fold_in", "integers", "key", "normal", "permutation", "split",
    "uniform",
]  # fmt: skip
