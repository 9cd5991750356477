"""NumPy's own objects, which have nothing to do with where an array is."""

# ruff: noqa: F401, I001
# mypy: implicit-reexport
# fmt: off
from numpy import False_, True_, e, euler_gamma, inf, little_endian, nan, newaxis, pi
from numpy import dtype, dtypes, exceptions, index_exp, ndindex, s_, ScalarType, typecodes
from numpy import bool, bool_, byte, short, intc, int_, intp, long, longlong
from numpy import ubyte, ushort, uintc, uint, uintp, ulong, ulonglong
from numpy import int8, int16, int32, int64, uint8, uint16, uint32, uint64
from numpy import float16, float32, float64, half, single, double, longdouble
from numpy import complex64, complex128, csingle, cdouble, clongdouble
from numpy import generic, number, integer, signedinteger, unsignedinteger
from numpy import inexact, floating, complexfloating, flexible, character
from numpy import bytes_, datetime64, object_, str_, timedelta64, void
from numpy import errstate, geterr, geterrcall, seterr, seterrcall, getbufsize, setbufsize
from numpy import get_printoptions, printoptions, set_printoptions, mintypecode, typename
