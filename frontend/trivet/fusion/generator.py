"""What a code generator provides."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from trivet.backend.verdicts import Report
from trivet.fusion.kernel import PLAIN_LOOPS, Kernel, Tiling
from trivet.types.dtypes import DType
from trivet.types.layout import Layout
from trivet.types.scalars import Scalar

Launch = Callable[[list[int], list[Scalar], list[Report]], None]


class Memory:
    """One allocation on the device. `owner` keeps it alive, and is the generator's own business.

    Whatever can still reach the memory must hold this object: a result may take it otherwise.
    """

    __slots__ = (
        "__weakref__", "address", "is_shared", "loan", "nbytes", "number", "owner", "readers",
        "tape",
    )  # fmt: skip

    number: int  # among the memories of its tape

    def __init__(self, owner: Any, address: int, nbytes: int) -> None:
        self.owner = owner
        self.address = address
        self.nbytes = nbytes
        self.is_shared = False  # with another library, which may write to it at any time
        # A weak reference to what a library's views of it keep alive, if any have been handed out.
        self.loan: Callable[[], object] | None = None
        self.tape: Any = None  # the last that had it as an input
        self.readers: Any = None  # the parked arrays that read it


Place = tuple[Memory, Layout]


class Program(Protocol):
    """A rendered kernel, good for every size of its class."""

    source: str

    def bind(self, sizes: Sequence[int]) -> Launch:
        """A launcher for these values of `Kernel.sizes`. It may be called many times.

        It takes an address for each of `Kernel.buffers`, a value for each of `Kernel.scalars`,
        and a report for each `check` instruction that makes one. None does unless the backend
        `defers_index_errors`.
        """


class Generator(Protocol):
    """Turns kernel descriptions into launches on one device.

    A subclass writes `allocate` and `compile`, and gets plain loops unless it asks for tiles.
    """

    atomic_dtypes: Collection[DType] = ()
    """The integers that a kernel may store atomically. Without them, scatters sort."""

    @abstractmethod
    def allocate(self, count: int, dtype: DType) -> Memory:
        """Room for `count` elements, aligned to 16 bytes."""

    @abstractmethod
    def compile(self, kernel: Kernel) -> Program:
        """Render a kernel. Call `record_compile`, unless the code is found in a cache.

        All of a plan's programs are made before any is bound, so they can be built together.
        trivet keeps the latest 1,024 programs.
        """

    def tiling(self, kept: int, reduced: int, reduced_is_fastest: bool, flag: bool) -> Tiling:
        """How to cover `kept` rows of `reduced` elements, which is 1 in a pointwise kernel.

        `flag` marks an `any` or `all` of a whole tensor. Its parts leave no partial results, and
        can be skipped once one has settled the answer.
        """
        return PLAIN_LOOPS

    def transposing(self, rows: int, columns: int) -> Tiling:
        """How to cover a space whose rows are adjacent in some memory, and columns in other.

        The columns are the kernel's reduced axis, though nothing is reduced.
        """
        return PLAIN_LOOPS

    def adapted(self, kernel: Kernel, sizes: Sequence[int]) -> Kernel:
        """The kernel with the `rows`, `strips`, `is_cached` and `streams` that suit it."""
        return kernel


class Queues(Protocol):
    """The queues of a device that has several, such as CUDA's streams."""

    is_capturing: Callable[[], object] | None
    """Whether this thread's launches go into a user's graph, and do not run. None if none can."""

    def take_turn(self) -> bool:
        """Make this thread's queue fit to start work, and say whether to call `note_use`."""

    def note_use(self, memory: Memory) -> None:
        """The work that is about to start uses this memory."""


class Backlog(Protocol):
    """Launches that go on while Python records more, on a device whose launches otherwise block."""

    def hold(self, memories: Sequence[Memory]) -> None:
        """No one waits for the plan that is about to run on these, so its launches may wait."""

    def start(self) -> None:
        """That plan has ended."""

    def wait(self) -> None:
        """Finish all launches. The backend calls it too, before its library touches memory."""


class Graphs(Protocol):
    """A device that can start a fixed list of launches at once, as CUDA does a graph."""

    def is_available(self) -> bool:
        """Whether this thread can make and run graphs now."""

    def freeze(
        self, launches: Callable[[], object], checks: int
    ) -> Callable[[list[Report]], None] | None:
        """Call `launches` without running any, for a function that runs them all, or for None.

        That function takes the reports of the `checks` that the launches make, in their order.
        """

    def copy(self, target: Memory, source: Memory, count: int) -> None:
        """Copy the first `count` elements, which have one dtype, in turn with the launches."""

    def upload(self, target: Memory, data: bytes) -> None:
        """Fill memory of int64 from the host, in turn with the launches."""
