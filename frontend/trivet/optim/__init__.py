"""Optimizers, clipping and schedules, on trees of tensors. The formulas are `torch.optim`'s.

An optimizer holds only its settings. The caller keeps the parameters and the state.
"""

from trivet.optim.clipping import clip_by_global_norm
from trivet.optim.optimizer import Optimizer
from trivet.optim.rules import SGD, Adam, AdamW
from trivet.optim.schedules import cosine, warm_up

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "clip_by_global_norm", "cosine", "warm_up"]
