"""What a backend that builds on the PyTorch backend may import from it.

`TorchBackend` lends its primitives, `overrides` and `elementwise`. The rest lets kernels of one's
own share its streams, and its record of bad indices and of the tensors that those put in doubt.
"""

from trivet_torch import streams
from trivet_torch.alignment import is_misaligned
from trivet_torch.backend import TorchBackend
from trivet_torch.index_record import IndexRecord
from trivet_torch.provenance import doubts_of, hand_on, set_doubts
from trivet_torch.transfer import TO_TORCH
from trivet_torch.updates import writing
from trivet_torch.waiting import no_waits

__all__ = [
    "TO_TORCH", "IndexRecord", "TorchBackend", "doubts_of", "hand_on", "is_misaligned", "no_waits",
    "set_doubts", "streams", "writing",
]  # fmt: skip
