"""The descriptions of product and attention kernels, for a generator that writes its own.

Each is a form, which holds no size and so serves many calls, and a space of sizes and strides.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from trivet.fusion.generator import Launch
from trivet.fusion.kernel import Instruction
from trivet.types.dtypes import DType

LEFT, RIGHT, RESULT = range(3)
"""The first steps of an `Axis`. Those of the epilogue's operands follow, then those of bounds."""


class Axis(NamedTuple):
    extent: Any
    steps: tuple[Any, ...]
    """How far one position along it moves in each array, in elements."""


class Bound(NamedTuple):
    """Where `start` plus its steps lie outside `range(size)`, the left operand is not read."""

    start: Any
    size: Any


class ProductSpace(NamedTuple):
    """`result[batch, row, column]` is the sum over the depth of `left * right`.

    Along the columns the result steps by 1, and the left operand by 0, or by 1 if it is depthwise.
    """

    batch: tuple[Axis, ...]
    rows: tuple[Axis, ...]
    depth: tuple[Axis, ...]
    columns: Axis
    bounds: tuple[Bound, ...]
    block: Any
    """So many terms in a row are summed, and then added to the sum of those before them."""


class Product(NamedTuple):
    """A matrix product or a convolution, and the elementwise work that follows it.

    Its buffers are the left and right operands, the result, the epilogue's operands, and last
    room for partial sums, which is laid out like the result and may be the result itself.
    """

    name: str
    dtype: DType
    """That of the left operand and the sums: float32 or float64."""
    right_dtype: DType
    is_left_transposed: bool
    """Whether the left operand steps by 1 along the last axis of the rows, or else of the depth.

    No bound moves along that axis.
    """
    is_right_transposed: bool
    """Whether each block of each column fills a run of memory, in any order."""
    skips_outside: bool
    """Whether the terms outside a bound are left out, or else have 0 for their left factor."""
    epilogue: tuple[Instruction, ...]
    """The first is the `product`, and the last is stored. A `load` or `scalar` has its number."""


class AttentionSpace(NamedTuple):
    batch: Any
    heads: Any
    """Those of the keys."""
    group: Any
    """The heads of queries for each of those."""
    queries: Any
    keys: Any
    features: Any
    outputs: Any
    diagonal: Any
    """A query sees no key whose position is greater than its own by more than this."""
    strides: tuple[tuple[Any, ...], ...]
    """Four for each buffer."""


class Attention(NamedTuple):
    """`nn.attention` or its backward pass. Its one scalar is the scale.

    The buffers are the query, key and value, the bias and the mask if there are any, and the
    result. A backward pass reads that, and then has its cotangent, and those of the query, key and
    value. The last two are in float32 or float64. The last stride of all but bias and mask is 1.
    """

    name: str
    dtype: DType
    has_bias: bool
    has_mask: bool
    is_backward: bool


class LayerProgram(Protocol):
    source: str

    def bind(self, space: Any) -> Launch:
        """A launcher, for any space of the class of the one that it was made for."""


class Layers(Protocol):
    """A generator's own kernels for products and attention. The spaces may hold symbols."""

    longest_block: int
    """The greatest `ProductSpace.block`."""
    most_features: int
    """The greatest `AttentionSpace.features` and `outputs`."""

    def product(self, form: Product, space: ProductSpace) -> LayerProgram: ...

    def attention(self, form: Attention, space: AttentionSpace) -> LayerProgram: ...
