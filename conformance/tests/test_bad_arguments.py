"""Every public function gets its spec's valid calls with one argument spoilt at a time.

A spoilt call succeeds only if its parameter's annotation admits the value. Otherwise it raises a
`TrivetError` that names the call, and the same one when warm, under `grad` and on every backend.
`TRIVET_MISUSE=full` makes every call where a sample is the default.
"""

import contextlib
import functools
import inspect
import itertools
import math
import operator
import os
import random
import re
from typing import Any, NamedTuple

import numpy as np
import pytest

import trivet as tv
from trivet.backend import clear_function_caches, selection
from trivet.ops.methods import METHODS
from trivet_conformance.draw import Draw, Traits
from trivet_conformance.expectations import Raises
from trivet_conformance.generator import usable_devices
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import BOOL, COMPLEX64, FLOAT32, INT32
from trivet_conformance.specs import families

IS_FULL = os.environ.get("TRIVET_MISUSE") == "full"
CALLS_TO_WARM = 9

# The words of an annotation that admit a value. Those of ANYTHING admit all.
ANYTHING = {"Any", "object"}
DATA = "Operand Scalar"
REAL = f"{DATA} float complex"
INDICES = f"{DATA} Indices Key"
INTEGERS = f"{INDICES} Sequence ShapeLike AxisLike SizesLike Padding"
INTEGER = f"{INTEGERS} {REAL} int"
DTYPE = "DTypeLike DType DTypeKind"


class Elsewhere(NamedTuple):
    """A tensor on another device."""

    source: Input


class Spoiler(NamedTuple):
    value: Any
    admitted_by: str = ""


SPOILERS = {
    "None": Spoiler(None, "None AxisLike Key"),
    "text": Spoiler("no", "FilePath"),
    "no text": Spoiler("", "str"),
    "unknown device": Spoiler("numpy:9", "FilePath"),
    "bytes": Spoiler(b"no", "FilePath"),
    "object": Spoiler(object()),
    "dict": Spoiler({"a": 1}),
    "set": Spoiler({0}),
    "class": Spoiler(list, "Callable"),
    "NumPy class": Spoiler(np.float32, f"{DTYPE} Callable"),
    "NumPy dtype": Spoiler(np.dtype("int16"), f"{DTYPE} Foreign"),
    "unknown dtype": Spoiler(np.dtype("U1"), "Foreign"),
    "dtype": Spoiler(tv.bool, DTYPE),
    "complex dtype": Spoiler(tv.complex64, DTYPE),
    "fraction": Spoiler(1.5, REAL),
    "whole float": Spoiler(1.0, REAL),
    "NaN": Spoiler(math.nan, REAL),
    "infinity": Spoiler(math.inf, REAL),
    "bool": Spoiler(True, f"{REAL} {INDICES} bool"),
    "complex": Spoiler(1j, f"{DATA} complex"),
    "zero": Spoiler(0, f"{INTEGER} bool"),
    "negative": Spoiler(-7, INTEGER),
    "past the axes": Spoiler(7, INTEGER),
    "past 63 bits": Spoiler(2**63, INTEGER),
    "far below zero": Spoiler(-(2**70), INTEGER),
    "too long to print": Spoiler(10**5000, INTEGER),
    "repeated": Spoiler((0, 0), INTEGERS),
    "33 sizes": Spoiler((1,) * 33, INTEGERS),
    "empty list": Spoiler([], f"{INTEGERS} DTypeKind"),
    "nested list": Spoiler([[0], [0]], f"{INDICES} Sequence"),
    "ragged list": Spoiler([[0], [0, 0]]),
    "list of text": Spoiler(["0"]),
    "tuple of None": Spoiler((None,), "Key"),
    "tuple of a fraction": Spoiler((1.5,), f"{DATA} Factors"),
    "tuple of a long integer": Spoiler((-(10**5000),), INTEGERS),
    "slice of text": Spoiler(slice("a")),
    "array": Spoiler(np.ones(2, np.float32), DATA),
    "array of objects": Spoiler(np.array([None, 1])),
    "float vector": Spoiler(tensor([0.5, 1.5]), f"{DATA} Tensor"),
    "integer matrix": Spoiler(tensor([[0, 1], [1, 0]], "int32"), f"{INDICES} Tensor Sequence"),
    "0-d float": Spoiler(tensor(1.5), f"{REAL} Tensor"),
}


def tensor_spoilers(x):
    """Tensors that differ from a valid one in one respect."""
    values = np.asarray(x.view(np, x.base))
    shape = values.shape
    variants = {
        "0-d": np.ones((), x.dtype),
        "empty": np.ones((0, *shape[1:]), x.dtype),
        "empty at the end": np.ones((*shape[:-1], 0), x.dtype),
        "one axis less": np.ones(shape[1:], x.dtype),
        "one axis more": np.ones((2, *shape), x.dtype),
        "longer at the start": np.ones((sum(shape[:1]) + 1, *shape[1:]), x.dtype),
        "longer at the end": np.ones((*shape[:-1], sum(shape[-1:]) + 1), x.dtype),
        **{d: np.ones(shape, d) for d in ("bool", "uint8", "int64", "float16", "complex64")},
    }
    spoilers = {name: Spoiler(Input(v), f"{INTEGER} Tensor") for name, v in variants.items()}
    return spoilers | {"elsewhere": Spoiler(Elsewhere(x), f"{INTEGER} Tensor")}


def _constant(*arguments):
    return tv.zeros(())


_X, _BOTH = counting(2, 3), (counting(2, 3), counting(2, 3))
# For the functions whose specs have only programs of several steps.
OTHER_CALLS = {
    **dict.fromkeys(("grad", "value_and_grad", "compile", "custom_vjp"), Call(tv.sum)),
    **dict.fromkeys(("set_backend", "use_backend"), Call("numpy")),
    **dict.fromkeys(("default_dtype", "finfo"), Call(tv.float32)),
    "set_default_dtype": Call(tv.float64),
    **dict.fromkeys(("evaluate", "result_type"), Call(*_BOTH)),
    **dict.fromkeys(("vmap", "jacobian", "hessian"), Call(tv.sum)),
    "vjp": Call(_constant, _X),
    "jvp": Call(_constant, (_X,), (_X,)),
    "checkpoint": Call(tv.sum),
    "custom_op": Call(tv.sum, type_rule=tv.sum, name="mine"),
    "register_tree": Call(type("Mine", (), {}), tv.sum, tv.sum),
    "scan": Call(lambda carry, _: (carry, None), _X, counting(2), 2, reverse=True),
    "stop_gradient": Call(_X),
    "tree_map": Call(_constant, [_X], [_X]),
    "iinfo": Call(tv.int8),
    "can_cast": Call(tv.int8, tv.int16),
    "save": Call("saved", {"x": None}),
    "load": Call("to-load"),
    "Tensor.to_device": Call(_X, "numpy"),
    "Tensor.__array_namespace__": Call(_X),
    "Tensor.__dlpack_device__": Call(_X),
    "Tensor.__rmatmul__": Call(_X, counting(2, 2)),
    "Tensor.mean": Call(_X, 0, dtype=tv.float32),
    "Tensor.var": Call(_X, 0, ddof=1),
    "Tensor.__rmul__": Call(_X, 2),
    "Tensor.is_integer": Call(tensor(1.5)),
    "Tensor.__contains__": Call(_X, 1),
    "Tensor.__deepcopy__": Call(_X, {}),
}
# Python or NumPy makes their arguments.
CALLED_BY_OTHERS = {"__repr__", "__str__", "__hash__", "__trunc__", "__reduce__", "__format__"}
# Their tensors need not share a device.
ACROSS_DEVICES = {"evaluate", "result_type", "can_cast", "tree_map", "scan"}
# They ask only for a dtype, which a tensor can stand for.
OF_DTYPES = {"isdtype", "can_cast"}
# The standard's name of each operator's function, where it is not the operator's own.
OPERATORS = {
    "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift", "eq": "equal",
    "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "neg": "negative", "pos": "positive", "invert": "bitwise_invert",
}  # fmt: skip


def function_of(name):
    function = operator.attrgetter(name)(tv)
    return function.fget if isinstance(function, property) else function


def public_names():
    spaces = {"": tv, "fft.": tv.fft, "linalg.": tv.linalg, "nn.": tv.nn, "random.": tv.random}
    names = [prefix + name for prefix, space in spaces.items() for name in space.__all__]
    names += [f"Tensor.{name}" for name in METHODS if name not in CALLED_BY_OTHERS]
    functions = {name: function_of(name) for name in names}
    aliases = {n for n in names if n.startswith("linalg.") and functions[n] is vars(tv).get(n[7:])}
    return [
        name
        for name, function in functions.items()
        if inspect.isfunction(function) and parameters_of(name) and name not in aliases
    ]


@functools.cache
def parameters_of(name):
    return list(inspect.signature(function_of(name)).parameters.values())


def names_in_errors(name):
    own = name.rpartition(".")[2]
    bare = own.strip("_")
    if f"__{bare[1:]}__" in METHODS and bare[0] in "ri":
        bare = bare[1:]
    return own, OPERATORS.get(bare, bare)


@functools.cache
def specs_by_name():
    return {spec.name: spec for family in families().values() for spec in family}


def candidates(name):
    if name in OTHER_CALLS:
        yield OTHER_CALLS[name]
        return
    spec = specs_by_name()[name]
    for sweep in spec.sweeps:
        dtypes = [d for d in (FLOAT32, INT32, BOOL, COMPLEX64) if d in sweep.dtypes]
        shapes = [shape for shape in ("odd", "empty", "0d") if shape in sweep.shapes]
        for dtype, shape in itertools.product(dtypes or sweep.dtypes[:1], shapes):
            traits = Traits(dtype, shape, "contiguous", "ordinary")
            yield from (sweep.sample(Draw(traits, name, number)) for number in range(3))
    for example in spec.examples.values():
        if not (example.program or example.heavy or isinstance(example.expected, Raises)):
            yield example.call


def trait_of(value):
    """What may lead a function down another path."""
    if type(value) is Input:
        return value.dtype.kind.replace("u", "i") if value.base.size else "empty"
    return value if isinstance(value, str | bool) and len(str(value)) < 12 else type(value) is tuple


@functools.cache
def valid_calls(name):
    """Small calls that succeed, each with some trait that those before it lack."""
    calls, seen = [], set()
    for call in candidates(name):
        slots = {(at, trait_of(v)) for at, v in [*enumerate(call.args), *call.kwargs.items()]}
        numbers = [max(x.base.size, 3**x.base.ndim) for x in call._all(Input)]
        numbers += call._all(int | float) if name == "arange" else []
        is_small = all(abs(number) < 2000 for number in numbers)
        if not slots <= seen and is_small and outcome(name, call) is None:
            calls.append(call)
            seen |= slots
    return calls


class Spoilt(NamedTuple):
    label: str
    call: Call
    may_succeed: bool


def slots_of(name, call):
    """Each parameter, its valid value, and a function that makes the call with another."""
    args, kwargs, parameters = call.args, call.kwargs, parameters_of(name)

    has_rest = any(own.kind is own.VAR_POSITIONAL for own in parameters)

    def at(position):
        return lambda v: Call(*args[:position], v, *args[position + 1 :], **kwargs)

    def named(key):
        return lambda v: Call(*args, **kwargs | {key: v})

    for position, own in enumerate(parameters):
        if own.kind is own.VAR_POSITIONAL:
            yield from ((own, args[n], at(n)) for n in range(position, len(args))[:2])
        elif own.kind is own.VAR_KEYWORD:
            continue
        elif position < len(args) and not (has_rest and own.kind is own.KEYWORD_ONLY):
            yield own, args[position], at(position)
        elif own.kind is not own.POSITIONAL_ONLY:
            yield own, kwargs.get(own.name), named(own.name)
        elif position == len(args):
            yield own, None, at(position)
    for key in sorted(set(kwargs) - {own.name for own in parameters}):
        yield inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY), kwargs[key], named(key)


def words_of(name, parameter):
    if parameter.name == "other" and name[7:] not in ("__eq__", "__ne__"):
        return {"Operand", "Foreign"}  # a dtype has operators, so it gets NotImplemented
    annotation = "Any" if parameter.annotation is parameter.empty else parameter.annotation
    words = set(re.findall(r"\w+", annotation.replace("Callable[..., Any]", "Callable")))
    # Where NumPy takes None for the default, so does trivet.
    words |= {"None"} if parameter.name == "norm" else set()
    words |= {"FilePath"} if parameter.name == "name" else set()  # any text will do
    words |= {"Sequence"} if "tuple" in words else set()
    return words | {"Tensor"} if name in OF_DTYPES else words


@functools.lru_cache(maxsize=1)
def spoilt_calls(name):
    spoilt = []
    for count, valid in enumerate(valid_calls(name)):
        has_company = len(set(valid._all(Input))) > 1 and name not in ACROSS_DEVICES
        for number, (parameter, value, call_with) in enumerate(slots_of(name, valid)):
            words = words_of(name, parameter)
            places = [(parameter.name, value, call_with)]
            if type(value) in (tuple, list) and value:
                put = functools.partial(_with_last_item, call_with, value)
                places.append((f"{parameter.name}[-1]", value[-1], put))
            for place, old, put in places:
                spoilers = tensor_spoilers(old) if type(old) is Input else {}
                if number or not name.startswith("Tensor."):  # Python sees to `self`
                    spoilers |= SPOILERS
                for label, (new, admitted_by) in spoilers.items():
                    if name in ("vjp", "jvp", "tree_map", "scan") and not number and callable(new):
                        continue  # they call it, and its errors are its own
                    is_item = place != parameter.name
                    admitting = {*admitted_by.split(), *ANYTHING}
                    if is_item and admitted_by:
                        admitting |= {"Sequence", "Key", "Indices"} if new is not None else set()
                    may_succeed = bool(words & admitting)
                    if type(new) is Elsewhere and has_company:
                        may_succeed = False
                    spoilt.append(Spoilt(f"{place}={label} in call {count}", put(new), may_succeed))
    return spoilt


def _with_last_item(call_with, items, last):
    return call_with(type(items)([*items[:-1], last]))


@functools.cache
def twin_of(device):
    return tv.Device("twin", "cpu", device.backend)


def on_device(value):
    if type(value) is Elsewhere:
        return on_device(value.source).to_device(twin_of(tv.get_backend()))
    if type(value) is Input:
        return value.view(tv, tv.asarray(value.base))
    if type(value) in (tuple, list):
        return type(value)(map(on_device, value))
    return value


def read(result):
    """Make deferred work show its errors."""
    if isinstance(result, contextlib.AbstractContextManager):
        with result:
            return
    for x in tv.tree_leaves(result):
        if isinstance(x, tv.Tensor):
            x.tolist()


def _is_float(x):
    return isinstance(x, tv.Tensor) and x.dtype.is_float


def under_grad(function, args, kwargs):
    def loss(tracked):
        supply = iter(tracked)
        own_args, own_kwargs = tv.tree_map(
            lambda x: next(supply).copy() if _is_float(x) else x, (args, kwargs)
        )
        result = function(*own_args, **own_kwargs)
        read(result)
        floats = filter(_is_float, tv.tree_leaves(result))
        return sum((x.sum().to_device(tv.get_backend()) for x in floats), tv.zeros(()))

    return tv.grad(loss)(list(filter(_is_float, tv.tree_leaves((args, kwargs)))))


def directly(function, args, kwargs):
    return function(*args, **kwargs)


def outcome(name, call, how=directly):
    """None, or the error's class and its text without the device's name."""
    args, kwargs = on_device(call.args), {k: on_device(v) for k, v in call.kwargs.items()}
    try:
        read(how(function_of(name), args, kwargs))
        tv.synchronize()
    except Exception as error:
        return type(error), str(error).replace(str(tv.get_backend()), "numpy:cpu")
    return None


def fault_of(name, spoilt, got, *other_names):
    if got is None:
        return None if spoilt.may_succeed else "accepted"
    is_named = got[1].partition(": ")[0] in (*names_in_errors(name), *other_names)
    return None if issubclass(got[0], tv.TrivetError) and is_named else got


def sample(name, count):
    spoilt = spoilt_calls(name)
    return spoilt if IS_FULL else random.Random(name).sample(spoilt, min(count, len(spoilt)))


def report(faults):
    lines = [f"{label}: {str(fault)[:200]}" for label, fault in faults if fault]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)


@pytest.fixture(autouse=True)
def _with_the_default_dtype_restored():
    """Some odd arguments are valid, and `set_default_dtype` then takes effect."""
    yield
    tv.set_default_dtype(tv.float64)


@pytest.fixture(autouse=True, scope="module")
def _in_a_scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, tv.use_backend("numpy"):
        patch.chdir(tmp_path_factory.mktemp("misuse"))
        patch.setattr(selection, "_process_wide", selection._process_wide)
        tv.save("to-load", tv.ones(2))
        yield


NAMES = public_names()


@pytest.mark.parametrize("name", NAMES)
def test_a_bad_argument_is_refused_by_name(name):
    assert valid_calls(name), "its spec has no plain call; add one to OTHER_CALLS"
    clear_function_caches()
    cold = {id(s): outcome(name, s.call) for s in spoilt_calls(name)}
    faults = [(s.label, fault_of(name, s, cold[id(s)])) for s in spoilt_calls(name)]

    def compare(when, spoilt, got):
        if got != cold[id(spoilt)]:
            faults.append((f"{spoilt.label} {when}", f"{got}, not {cold[id(spoilt)]}"))

    for valid in valid_calls(name) * CALLS_TO_WARM:
        assert outcome(name, valid) is None
    for spoilt in spoilt_calls(name):
        compare("after valid calls", spoilt, outcome(name, spoilt.call))
    for spoilt in sample(name, 5) * CALLS_TO_WARM:
        compare("repeated", spoilt, outcome(name, spoilt.call))
    for spoilt in spoilt_calls(name):
        got = outcome(name, spoilt.call, under_grad)
        if not (fault_of(name, spoilt, cold[id(spoilt)])):
            faults.append((f"{spoilt.label} under grad", fault_of(name, spoilt, got, "grad")))
    report(dict(faults).items())


@pytest.mark.parametrize("device", [d for d in usable_devices() if d != "numpy:cpu"])
@pytest.mark.parametrize("name", NAMES)
def test_every_backend_refuses_alike(device, name):
    if name == "Tensor.__dlpack__" and not device.endswith(":cpu"):
        pytest.skip("a GPU takes any integer for the address of a stream")
    faults = []
    for spoilt in sample(name, 8):
        if spoilt.label.startswith("copy=zero"):
            continue  # whether memory can be shared is up to the device
        expected = outcome(name, spoilt.call)
        if expected or IS_FULL:  # a call that succeeds may compile a kernel
            with tv.use_backend(device):
                got = outcome(name, spoilt.call)
            faults.append((spoilt.label, got != expected and f"{got}, not {expected}"))
    report(faults)


@pytest.mark.parametrize(
    ("program", "text"),
    [
        (lambda x: pow(x, 2, 3), "pow: takes no modulus, got 3"),
        (np.isnat, r"isnat: trivet.numpy has no such function; pass x.numpy\(\)"),
        (lambda x: np.add.at(np.ones(2), [0, 1], x), "add: a NumPy array cannot be updated"),
        (lambda x: x.sum(keepdims="no"), "sum: keepdims must be True or False, got 'no'"),
        (lambda x: tv.ones(2, device="nope"), "ones: unknown backend 'nope'"),
    ],
)
def test_the_text_says_what_is_wrong(program, text):
    with pytest.raises(tv.TrivetError, match=text):
        program(tv.ones(2))


@pytest.mark.parametrize("flag", [True, np.True_, 1, np.int8(1)])
def test_a_flag_may_be_numpys_or_an_integer(flag):
    assert tv.sum(tv.ones(2), keepdims=flag).shape == (1,)


def test_a_refused_batch_norm_updates_neither_statistic():
    mean, var = tv.zeros(2), tv.broadcast_to(tv.ones(1), (2,))
    with pytest.raises(ValueError, match="batch_norm: a broadcast view is read-only"):
        tv.nn.batch_norm(tv.ones((3, 2)), mean, var, training=True)
    assert mean.tolist() == [0, 0]
