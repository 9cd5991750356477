"""The bits of a word."""

from __future__ import annotations

from llvmlite import ir

import trivet as tv
from trivet_numba.lanes.values import Building, Value, call, intrinsic


def lane_bits(flags: Value) -> Value:
    """An int64 with a bit for each of 64 lanes, the first lowest."""
    return Value(Building.builder.bitcast(flags.code, ir.IntType(64)), tv.int64)


def ones(word: Value) -> Value:
    return intrinsic("ctpop", word)


def lowest_one(word: Value) -> Value:
    """The position of the lowest set bit of an int64, or 64."""
    return Value(call("llvm.cttz.i64", word.code.type, word.code, ir.IntType(1)(0)), tv.int64)
