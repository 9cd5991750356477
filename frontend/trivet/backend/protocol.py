"""What a backend implements."""

from __future__ import annotations

import contextlib
import threading
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from trivet.core.op import OPS
from trivet.core.primitives import Checks, Reduce
from trivet.types.deviations import LargestShape
from trivet.types.dtypes import REAL_DTYPES, DType
from trivet.types.errors import UnsupportedError
from trivet.types.layout import Axes, Box, Shape
from trivet.types.scalars import Scalar

PROTOCOL_VERSION = 1

A = TypeVar("A")

Replay = Callable[[list[Any], list[Any]], list[Any]]
"""The backend calls of a compiled function. It takes a list of arrays and one of Python numbers,
puts new values in the first list for the arrays that it writes to, and returns new arrays."""


class Backend(Protocol[A]):
    """The primitives of one device, on arrays of a type `A` that the frontend never looks into.

    The frontend has checked every argument and promoted the operands to one dtype. Axes are
    non-negative and sorted, and Python numbers are exact in their dtype. Only an index held in an
    array can still be wrong. No primitive warns about floating-point results.

    The four views may share memory with their input. The two writes consume their first argument
    and may update it in place. Every other primitive changes nothing and returns an array that
    shares memory with no other, unless the backend's arrays are immutable.

    Creation, views and elementwise primitives meet empty arrays; the others never do.
    """

    # Optional: declarations

    dtypes: Collection[DType] = REAL_DTYPES
    """What the device holds. Without int64 and float64, the defaults are int32 and float32.

    Complex dtypes need `real`, `imag` and `make_complex`. They also reach the primitives that move
    values, and `where`, `cast` (never to a real dtype), `sum`, `prod`, the scans and `matmul`.
    Elementwise functions of them are composites, unless `elementwise` has a call for them.
    """

    overrides: Mapping[str, Callable[..., Any]] = MappingProxyType({})
    """Native calls for operations that are no primitives, under [their names](overrides.md)."""

    emulated_devices: Sequence[str] = ()
    """Those of `devices()` that are meant for tests. `from_dlpack` never picks one by itself."""

    deferred: bool = False
    """Whether primitives only record work. Such a backend reports its own launches to `profile`."""

    defers_index_errors: bool = False
    """Whether a lookup may return before its indices are checked, to spare a wait for the device.

    Then `to_host`, `item` and `raise_if_failed` must raise for all that derives from a bad one.
    """

    permutes_as_view: bool = False
    """Whether `permute` gives a view like those of the override `getitem`, where that is present.

    Such a view has a `shape`, shows later writes to its source, and can be written through.
    """

    replay_lock: threading.RLock | None = None
    """A lock that the backend holds while it calls a `Replay`. Writes then take the same one."""

    # Optional: deviations. The suite [allows what is declared](deviations.md), and no more.

    flushes_subnormals: bool | Collection[DType] = False
    """Whether arithmetic, comparisons and casts may take or give zero for a subnormal number.

    It is True for every float dtype, or else some of them. Moving a value never changes it.
    """

    ulps: Mapping[str, float | Mapping[DType, float]] = MappingProxyType({})
    """The greatest error of `divide`, `sqrt`, `pow`, `exp` and their like, as in `{"exp": 40}`.

    One number is for float32 and float64. A mapping has one for each dtype that needs it.
    """

    loses_zero_signs: bool = False
    """Whether arithmetic may take or give a zero of the other sign."""

    unordered_scatter: bool = False
    """Whether `scatter` may add or multiply floats one at a time, in an order that varies."""

    largest_shape: LargestShape | None = None
    """The limits of the device's arrays, as in `LargestShape(ndim=8, length=2**31 - 1)`."""

    known_gaps: Mapping[Any, str] = MappingProxyType({})
    """What fails here, each with its reason: a `Gap`, or a glob of conformance cases' ids."""

    # Optional: devices and execution

    def __init__(self, device: str) -> None:
        """Open one of `devices()`."""
        return

    @classmethod
    def devices(cls) -> Sequence[str]:
        """The devices on this machine, best first.

        A user's `gpu` means the current `gpu:N`, or else the first.
        """
        return ("cpu",)

    @classmethod
    def default_device(cls) -> str:
        """The device that the backend's name alone means. It may raise `BackendError`."""
        return cls.devices()[0]

    @classmethod
    def current_device_number(cls, kind: str) -> int | None:
        """The `N` of `gpu:N` that is current in this thread, if the library has such a setting.

        A user's `gpu` then means that device, and so does the backend's name if its default is one.
        """
        return None

    def scalar(self, value: Scalar, dtype: DType) -> A:
        """A Python number, for use only as an elementwise operand beside a real array."""
        return self.full((), value, dtype)

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        """Optional: one call that does what would take casts, complex parts or a temporary.

        It is asked once for each case: where some of the `operands`' dtypes are yet to be cast to
        `dtype`, where `dtype` is complex, or `in_place`. `name` is a primitive's, or else the
        public function's. The call takes the operands as they are; the condition of `where` is
        bool, and stays so. One `in_place` consumes its first operand, which has the result's dtype
        and shape, as a write does. Only a call that is neither that nor a primitive on real
        numbers may decline, by returning `NotImplemented`.

        It is also asked, on any operands, for these ufuncs of `trivet.numpy`, which have no
        override and NumPy's results: `bitwise_count`, `cbrt`, `exp2`, `fmax`, `fmin`, `fmod`,
        `gcd`, `lcm`, `ldexp` (whose exponent stays an integer), `spacing`, and `frexp_exponent`,
        the second result of `frexp`. The answer to a name that it does not know is None.
        """
        return None

    def item(self, x: A) -> Any:
        """The only element as a Python number, with the wait and the errors of `to_host`."""
        return self.to_host(x).item()

    def raise_if_failed(self, x: A) -> None:
        """Raise the error of a bad lookup that `x` derives from, before another library gets it."""
        return

    def evaluate(self, arrays: Sequence[A]) -> None:
        """Start the work that the arrays wait for."""
        return

    def synchronize(self) -> None:
        """Wait for all started work, and raise an index error that this thread has not had."""
        return

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the frontend should raise this error as a `MemoryError`."""
        return isinstance(error, MemoryError)

    def capture(self, replay: Replay, written: Sequence[int]) -> Replay | None:
        """Optional: a faster equivalent, which reports its own work to `profile`.

        `written` are the positions of the arrays that get new values. The numbers go unchanged to
        `scalar` and `full`, and nowhere else.
        """
        return None

    def under_test(self) -> contextlib.AbstractContextManager[object]:
        """Optional: settings that send small arrays down the paths that are meant for large ones.

        The conformance suite and the fuzzer run each case inside it.
        """
        return contextlib.nullcontext()

    # Optional: sharing memory through DLPack. Without it, exchange goes through host copies.

    def dlpack_device(self) -> tuple[int, int]:
        """The DLPack type and number of the memory that `export` or else `to_host` gives."""
        return 1, 0

    def from_dlpack(self, foreign: Any) -> A | None:
        """An array on the memory of an object with `__dlpack__`, or None if there can be none.

        The memory is on `dlpack_device()`, writable and aligned, and every stride is positive.
        """
        return None

    def pin(self, x: A) -> A:
        """`x`, whose memory another library may use from now on.

        Writes to it must happen in place, and work that reads it must not be put off.
        """
        return x

    def export(self, x: A, base: A) -> Any:
        """An object with `__dlpack__` for `x`, or None unless `x` lies in the memory of `base`."""
        return None

    # Optional: complex dtypes

    def real(self, x: A) -> A:
        """The real parts of a complex array, in new memory."""
        raise UnsupportedError("real: this backend has no complex dtypes")

    def imag(self, x: A) -> A:
        """The imaginary parts of a complex array, in new memory."""
        raise UnsupportedError("imag: this backend has no complex dtypes")

    def make_complex(self, real: A, imag: A) -> A:
        """From parts that broadcast together, both float32 or both float64."""
        raise UnsupportedError("make_complex: this backend has no complex dtypes")

    # Transfer and creation

    @abstractmethod
    def from_host(self, array: NDArray[Any], donate: bool) -> A:
        """The array's values. It has any strides, and only a donated one may be kept."""

    @abstractmethod
    def to_host(self, x: A) -> NDArray[Any]:
        """A NumPy copy. It raises what `raise_if_failed` would."""

    @abstractmethod
    def full(self, shape: Shape, value: Scalar, dtype: DType) -> A:
        """An array of this shape with `value` in every element."""

    @abstractmethod
    def iota(self, size: int, dtype: DType) -> A:
        """0, 1, ..., `size - 1` in int32 or int64."""

    @abstractmethod
    def copy(self, x: A) -> A:
        """The same values in new memory: best row-major, since a reshape often follows."""

    @abstractmethod
    def cast(self, x: A, dtype: DType) -> A:
        """To another dtype. Integers wrap; float to integer truncates, saturates, and NaN is 0."""

    @abstractmethod
    def bitcast(self, x: A, dtype: DType) -> A:
        """The same bits as another dtype of the same width. Neither is bool."""

    # Elementwise on integers and floats. Integers wrap; half types round after each primitive.

    @abstractmethod
    def negative(self, x: A) -> A:
        """`-x`. It flips the sign of a float zero."""

    @abstractmethod
    def abs(self, x: A) -> A:
        """The least signed integer stays as it is. It clears the sign of a float zero."""

    @abstractmethod
    def add(self, a: A, b: A) -> A:
        """`a + b`, correctly rounded. Like all elementwise primitives, it broadcasts."""

    @abstractmethod
    def subtract(self, a: A, b: A) -> A:
        """`a - b`, correctly rounded."""

    @abstractmethod
    def multiply(self, a: A, b: A) -> A:
        """`a * b`, correctly rounded, and never contracted with a sum."""

    @abstractmethod
    def floor_divide(self, a: A, b: A) -> A:
        """As Python's. An integer zero divisor gives 0; a float zero or infinity gives `a / b`."""

    @abstractmethod
    def remainder(self, a: A, b: A) -> A:
        """With the sign of `b`, zeros too. A zero divisor gives 0 for integers, NaN for floats."""

    @abstractmethod
    def pow(self, a: A, b: A) -> A:
        """C's `pow` on floats. An integer to a negative power is 0 unless it is 1 or -1."""

    @abstractmethod
    def maximum(self, a: A, b: A) -> A:
        """The greater, or NaN if either is NaN."""

    @abstractmethod
    def minimum(self, a: A, b: A) -> A:
        """The lesser, or NaN if either is NaN."""

    @abstractmethod
    def less(self, a: A, b: A) -> A:
        """`a < b` as bools; False if either is NaN."""

    @abstractmethod
    def less_equal(self, a: A, b: A) -> A:
        """`a <= b` as bools; False if either is NaN."""

    # Elementwise on floats

    @abstractmethod
    def divide(self, a: A, b: A) -> A:
        """`a / b`, correctly rounded, also when `b` is a scalar."""

    @abstractmethod
    def atan2(self, a: A, b: A) -> A:
        """The angle of the point `(b, a)`, with the answers of C for zeros and infinities."""

    @abstractmethod
    def floor(self, x: A) -> A:
        """The greatest whole number that is not above `x`, in the same dtype. -0 stays -0."""

    @abstractmethod
    def sqrt(self, x: A) -> A:
        """Within 1 ulp. NaN below zero, and -0 at -0."""

    @abstractmethod
    def exp(self, x: A) -> A:
        """`e ** x`: 0 at -inf, and inf on overflow."""

    @abstractmethod
    def expm1(self, x: A) -> A:
        """`exp(x) - 1`, accurate near 0."""

    @abstractmethod
    def log(self, x: A) -> A:
        """The natural logarithm: -inf at zero, and NaN below it."""

    @abstractmethod
    def log1p(self, x: A) -> A:
        """`log(1 + x)`, accurate near 0."""

    @abstractmethod
    def sin(self, x: A) -> A:
        """Of radians, also large ones. NaN for an infinity."""

    @abstractmethod
    def cos(self, x: A) -> A:
        """Of radians, also large ones. NaN for an infinity."""

    @abstractmethod
    def tanh(self, x: A) -> A:
        """Accurate near 0, and 1 or -1 at the infinities."""

    @abstractmethod
    def erf(self, x: A) -> A:
        """The error function: accurate near 0, and 1 or -1 at the infinities."""

    # Elementwise on integers; all but the shifts on bools too

    @abstractmethod
    def bitwise_and(self, a: A, b: A) -> A:
        """`a & b`."""

    @abstractmethod
    def bitwise_or(self, a: A, b: A) -> A:
        """`a | b`."""

    @abstractmethod
    def bitwise_xor(self, a: A, b: A) -> A:
        """`a ^ b`."""

    @abstractmethod
    def bitwise_left_shift(self, a: A, b: A) -> A:
        """0 for a count that is negative or not less than the width."""

    @abstractmethod
    def bitwise_right_shift(self, a: A, b: A) -> A:
        """Arithmetic if signed. A count out of range shifts every bit out."""

    # Elementwise on any dtype

    @abstractmethod
    def equal(self, a: A, b: A) -> A:
        """`a == b` as bools. NaN equals nothing, and the two zeros are equal."""

    @abstractmethod
    def where(self, condition: A, a: A, b: A) -> A:
        """`a` where the bool `condition` is true, else `b`. An unchosen NaN has no effect."""

    # Views

    @abstractmethod
    def reshape(self, x: A, shape: Shape) -> A:
        """The elements in row-major order, in a shape of the same size. It never holds -1."""

    def reshape_as_view(self, x: A, shape: Shape) -> A:
        """`reshape` if that copies nothing, and else `NotImplemented`. Neither is 0-d or empty.

        It is asked only of a backend with the override `getitem` that is `deferred` or that
        `permutes_as_view`. In the latter case the result is such a view too.
        """
        return NotImplemented  # type: ignore[no-any-return]

    @abstractmethod
    def permute(self, x: A, axes: Axes) -> A:
        """Axis `k` of the result is axis `axes[k]` of `x`."""

    @abstractmethod
    def broadcast(self, x: A, shape: Shape) -> A:
        """`x` repeated along new leading axes and along its axes of size 1."""

    @abstractmethod
    def slice(self, x: A, box: Box) -> A:
        """`x[box]`, with a non-negative integer or a slice of any step for each axis."""

    # Writes

    @abstractmethod
    def write_slice(self, x: A, box: Box, value: A) -> A:
        """`x` after `x[box] = value`. `value` has the box's shape.

        It overlaps `x` only by being that very box, when there is nothing to do.
        """

    @abstractmethod
    def scatter(
        self, x: A, indices: Sequence[A], updates: A, reduce: Reduce | None, checks: Checks
    ) -> A:
        """`x` after `x[*indices] = updates`, for 1-D indices of one length.

        Among repeats the last wins, or `reduce` combines them with the old value: the same way
        on every run, sums in blocks, and half types in float32. Bools take "min" and "max" only.
        `checks` are as for `gather`, and one bad index means that nothing is written.
        """

    # Gathering

    @abstractmethod
    def concat(self, parts: Sequence[A], axis: int) -> A:
        """One or more parts of one dtype, in order. Their shapes differ only along `axis`."""

    @abstractmethod
    def gather(self, x: A, indices: Sequence[A], axis: int, checks: Checks) -> A:
        """`x[:, ..., :, *indices]`, with the first index at `axis`.

        The indices have any integer dtypes and one rank, and broadcast together. One whose check
        is None lies in `range(size)`. Others may be negative, or bad: raise `check.error(index)`,
        at once unless the backend `defers_index_errors`.
        """

    # Along axes. A reduction removes the axes that it is given, and gets at least one.

    @abstractmethod
    def sum(self, x: A, axes: Axes, dtype: DType) -> A:
        """In `dtype`, which is no half type and no narrower than `x`. Floats add in blocks."""

    @abstractmethod
    def prod(self, x: A, axes: Axes, dtype: DType) -> A:
        """In `dtype`, as for `sum`."""

    @abstractmethod
    def max(self, x: A, axes: Axes) -> A:
        """The greatest element, or NaN if any is NaN. Bools too."""

    @abstractmethod
    def min(self, x: A, axes: Axes) -> A:
        """The least element, or NaN if any is NaN. Bools too."""

    @abstractmethod
    def argmax(self, x: A, axis: int) -> A:
        """The position of the first NaN, or else the first maximum, in the default integer."""

    @abstractmethod
    def cumsum(self, x: A, axis: int) -> A:
        """Running sums, as accurate as `sum`, in the dtype of `x`: no half type or bool."""

    @abstractmethod
    def cumprod(self, x: A, axis: int) -> A:
        """Running products along `axis`, in the dtype of `x`, as for `cumsum`."""

    @abstractmethod
    def argsort(self, x: A, axis: int) -> A:
        """Ascending and stable, with NaN last and both zeros equal, in the default integer."""

    @abstractmethod
    def matmul(self, a: A, b: A) -> A:
        """On two or more axes each; batch axes broadcast. Half types accumulate in float32."""


PRIMITIVES = tuple(name for name in vars(Backend) if name in Backend.__abstractmethods__)

for _name in OPS.keys() & vars(Backend).keys():
    OPS[_name].declaration = getattr(Backend, _name)
