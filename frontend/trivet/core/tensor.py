"""The Tensor class. Its operators and methods are operations, so `trivet.ops` attaches them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trivet.types.device import Device, Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError
from trivet.types.layout import Shape
from trivet.types.scalars import Scalar

if TYPE_CHECKING:
    from trivet.core.views import View, Views
    from trivet.transforms.autodiff.tape import Node, Tape

HostData: TypeAlias = NDArray[Any] | np.generic | Sequence[Any]
Operand: TypeAlias = "Tensor | Scalar | HostData"
Indices: TypeAlias = "Tensor | int | HostData"
Key: TypeAlias = "Indices | slice | EllipsisType | None"
ShapeLike: TypeAlias = int | Sequence[int]
AxisLike: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]
DeviceLike: TypeAlias = Device | str


class Tensor:
    """An array of one dtype on one device. `asarray`, `zeros` and their like make one.

    >>> x = tv.asarray([[1, 2, 3], [4, 5, 6]])
    >>> x.shape, x.dtype, str(x.device)
    ((2, 3), trivet.int64, 'numpy:cpu')
    """

    __slots__ = (
        "__weakref__", "_array", "_is_scalar", "_keepers", "_kind", "_made_in", "_node", "_shape",
        "_view", "_views",
    )  # fmt: skip

    # A base holds the backend's array in `_array`. That of a view may be out of date, and is read
    # through `value_of`.
    _array: Any
    _shape: Shape
    _kind: Kind
    _view: View | None
    _views: Views | None
    """Made with its first view. Each view holds its parent's, whose reference count counts them."""
    _node: Node | None
    """Its place on the innermost tape that tracks it, or its `Batch`."""
    _keepers: list[Tape] | None
    """The tapes that need what its memory holds. Values in the same memory have the same list."""
    _made_in: int
    """If it was made inside a `vmap`, a level no lower than that one's. Otherwise it is unset."""
    _is_scalar: bool
    """Whether it is 0-d and stands for one of NumPy's scalars, which `+=` leaves as they are."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TrivetTypeError("Tensor: make a tensor with asarray, zeros, arange or their like")

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._kind.dtype

    @property
    def device(self) -> Device:
        return self._kind.device

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TrivetTypeError("len: a 0-d tensor has no length")
        return self._shape[0]

    if TYPE_CHECKING:
        # fmt: off
        @property
        def T(self) -> Tensor: ...
        @property
        def mT(self) -> Tensor: ...
        @property
        def itemsize(self) -> int: ...
        real: Tensor
        imag: Tensor
        flat: Any
        def __getitem__(self, key: Key | tuple[Key, ...], /) -> Tensor: ...
        def __setitem__(self, key: Key | tuple[Key, ...], value: Operand, /) -> None: ...
        def __iter__(self) -> Iterator[Tensor]: ...
        def __contains__(self, value: Operand, /) -> bool: ...
        def __bool__(self) -> bool: ...
        def __int__(self) -> int: ...
        def __float__(self) -> float: ...
        def __complex__(self) -> complex: ...
        def __index__(self) -> int: ...
        def __trunc__(self) -> int: ...
        def __hash__(self) -> int: ...
        def is_integer(self) -> bool: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *operands: Any,
                            **options: Any) -> Any: ...
        def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any: ...
        def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
        def __dlpack__(self, /, *, stream: Any = None, max_version: tuple[int, int] | None = None,
                       dl_device: Any = None, copy: bool | None = None) -> Any: ...
        def __dlpack_device__(self) -> tuple[int, int]: ...
        def __deepcopy__(self, memo: object, /) -> Tensor: ...
        def __copy__(self) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __pos__(self) -> Tensor: ...
        def __abs__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def __eq__(self, other: Operand, /) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: Operand, /) -> Tensor: ...  # type: ignore[override]
        def __lt__(self, other: Operand, /) -> Tensor: ...
        def __le__(self, other: Operand, /) -> Tensor: ...
        def __gt__(self, other: Operand, /) -> Tensor: ...
        def __ge__(self, other: Operand, /) -> Tensor: ...
        def __add__(self, other: Operand, /) -> Tensor: ...
        __radd__ = __iadd__ = __sub__ = __rsub__ = __isub__ = __add__
        __mul__ = __rmul__ = __imul__ = __truediv__ = __rtruediv__ = __itruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __ifloordiv__ = __mod__ = __rmod__ = __imod__ = __add__
        __pow__ = __rpow__ = __ipow__ = __matmul__ = __rmatmul__ = __imatmul__ = __add__
        __and__ = __rand__ = __iand__ = __or__ = __ror__ = __ior__ = __add__
        __xor__ = __rxor__ = __ixor__ = __lshift__ = __rlshift__ = __ilshift__ = __add__
        __rshift__ = __rrshift__ = __irshift__ = __add__
        def __divmod__(self, other: Operand, /) -> tuple[Tensor, Tensor]: ...
        __rdivmod__ = __divmod__
        def __round__(self, ndigits: int | None = None, /) -> Any: ...
        def numpy(self) -> NDArray[Any]: ...
        def tolist(self) -> Any: ...
        def tobytes(self, order: str = "C") -> bytes: ...
        def item(self, *index: ShapeLike) -> Any: ...
        def copy(self, order: str = "C") -> Tensor: ...
        ravel = flatten = copy
        def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor: ...
        def astype(self, dtype: DTypeLike, order: str = "K", casting: str = "unsafe",
                   subok: bool = True, copy: bool = True) -> Tensor: ...
        def view(self, dtype: DTypeLike | None = None) -> Tensor: ...
        def reshape(self, *shape: ShapeLike, order: str = "C",
                    copy: bool | None = None) -> Tensor: ...
        def transpose(self, *axes: AxisLike) -> Tensor: ...
        def squeeze(self, axis: AxisLike = None) -> Tensor: ...
        def swapaxes(self, axis1: int, axis2: int, /) -> Tensor: ...
        def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor: ...
        def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1,
                  dtype: DTypeLike | None = None, out: Tensor | None = None) -> Tensor: ...
        def repeat(self, repeats: Indices, axis: int | None = None) -> Tensor: ...
        def take(self, indices: Indices, axis: int | None = None, out: Tensor | None = None,
                 mode: str = "raise") -> Tensor: ...
        def put(self, indices: Indices, values: Operand, /, mode: str = "raise") -> None: ...
        def choose(self, choices: Operand, out: Tensor | None = None,
                   mode: str = "raise") -> Tensor: ...
        def compress(self, condition: Operand, axis: int | None = None,
                     out: Tensor | None = None) -> Tensor: ...
        def nonzero(self) -> tuple[Tensor, ...]: ...
        def fill(self, value: Operand) -> None: ...
        def conjugate(self) -> Tensor: ...
        conj = conjugate
        def round(self, decimals: int = 0, out: Tensor | None = None) -> Tensor: ...
        def clip(self, min: Operand | None = None, max: Operand | None = None,
                 out: Tensor | None = None) -> Tensor: ...
        def dot(self, b: Operand, out: Tensor | None = None) -> Tensor: ...
        def sort(self, axis: int = -1, kind: str | None = None, *,
                 stable: bool | None = None) -> None: ...
        def argsort(self, axis: int | None = -1, kind: str | None = None, *,
                    stable: bool | None = None) -> Tensor: ...
        def partition(self, kth: Indices, axis: int = -1) -> None: ...
        def argpartition(self, kth: Indices, axis: int | None = -1) -> Tensor: ...
        def searchsorted(self, v: Operand, side: str = "left",
                         sorter: Indices | None = None) -> Tensor: ...
        def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None,
                   out: Tensor | None = None) -> Tensor: ...
        def sum(self, axis: AxisLike = None, dtype: DTypeLike | None = None,
                out: Tensor | None = None, keepdims: bool = False, initial: Operand | None = None,
                where: Operand = True) -> Tensor: ...
        def mean(self, axis: AxisLike = None, dtype: DTypeLike | None = None,
                 out: Tensor | None = None, keepdims: bool = False, *,
                 where: Operand = True) -> Tensor: ...
        def max(self, axis: AxisLike = None, out: Tensor | None = None, keepdims: bool = False,
                initial: Operand | None = None, where: Operand = True) -> Tensor: ...
        def any(self, axis: AxisLike = None, out: Tensor | None = None, keepdims: bool = False, *,
                where: Operand = True) -> Tensor: ...
        def argmax(self, axis: int | None = None, out: Tensor | None = None, *,
                   keepdims: bool = False) -> Tensor: ...
        def var(self, axis: AxisLike = None, dtype: DTypeLike | None = None,
                out: Tensor | None = None, ddof: float = 0, keepdims: bool = False, *,
                where: Operand = True, correction: float | None = None) -> Tensor: ...
        cumprod = cumsum
        prod = sum
        min = max
        all = any
        argmin = argmax
        std = var
        # fmt: on


_allocate = object.__new__


def wrap(data: Any, shape: Shape, kind: Kind, is_scalar: bool = False) -> Tensor:
    """A base tensor around a backend's array."""
    tensor = _allocate(Tensor)
    tensor._array = data
    tensor._shape = shape
    tensor._kind = kind
    tensor._is_scalar = is_scalar
    tensor._view = tensor._views = tensor._node = tensor._keepers = None
    return tensor


def scalar_if_0d(result: Tensor) -> Tensor:
    """A new result, marked as a scalar if it has no axes."""
    result._is_scalar = not result._shape
    return result


def scalar_like(result: Tensor, *operands: object) -> Tensor:
    """A new result, marked as a scalar if it has no axes and an operand is one."""
    if not result._shape:
        result._is_scalar = False
        for x in operands:
            result._is_scalar |= type(x) is Tensor and x._is_scalar
    return result


def keepers_of(x: Tensor) -> list[Tape]:
    base = x if x._view is None else x._view.base
    if base._keepers is None:
        base._keepers = []
    return base._keepers
