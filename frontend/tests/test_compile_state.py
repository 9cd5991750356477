"""A compiled function does what the plain one does, whatever Python state it reads or changes.

Each program defines `f`, and may define `change` and `state`. It runs as a module of its own, once
plain and once compiled.
"""

import linecache
import random
import sys
import textwrap
import types
import warnings

import numpy as np
import pytest

import trivet as tv

PRELUDE = """\
import abc, array, collections, contextlib, contextvars, copy, dataclasses, enum, functools
import itertools, logging, math, operator, os, random, threading, time, types, typing, weakref
import pathlib, sys
import numpy as np
import trivet as tv
class Plain: pass
def arguments(): return ()
def change(): pass
def state(): pass
"""
CALLS = 4


def module_of(program):
    module, source = types.ModuleType("program"), PRELUDE + textwrap.dedent(program)
    name = f"program-{hash(program)}.py"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "program", module)
        exec(compile(source, name, "exec"), vars(module))
    return module


def shown(value):
    return tv.tree_map(lambda x: (x.dtype, x.tolist()) if type(x) is tv.Tensor else x, value)


def run(program, compiler):
    """Each call's result and the state after it, and whether any of the program's code ran."""
    random.seed(0), np.random.seed(0)
    module, outcomes, ran = module_of(program), [], []
    f = compiler(module.f)

    def note(frame, event, _):
        ran[-1] |= frame.f_globals is vars(module)

    for call in range(2 * CALLS):
        if call == CALLS:
            module.change()
        arguments = tv.asarray([1, 2], dtype=tv.int8) + call, *module.arguments()
        ran.append(False)
        sys.setprofile(note)
        try:
            result = f(*arguments)
        finally:
            sys.setprofile(None)
        outcomes.append(repr(shown([result, module.state()])))
    return outcomes, ran


def reading(setup, expression, change):
    """A program whose result depends on the expression."""
    return "\n".join(
        [textwrap.dedent(setup), f"def f(x): return x * ({expression})", f"def change(): {change}"]
    )


READS = {
    "global": reading("g = 2", "g", "globals().update(g=3)"),
    "equal-but-float": reading("g = 2", "g", "globals().update(g=2.0)"),
    "negative-zero": reading("g = 0.0", "g", "globals().update(g=-0.0)"),
    "numpy-scalar": reading("g = np.int8(2)", "g", "globals().update(g=np.int16(2))"),
    "shadowed-builtin": reading("", "abs(-2)", "globals().update(abs=lambda n: n)"),
    "global-tensor": reading("w = tv.ones(2)", "w", "globals().update(w=tv.zeros((2, 2)))"),
    "tensor-becomes-view": reading("w = tv.ones(2)", "w", "globals().update(w=tv.eye(2)[0])"),
    "closure": """
        def make(n):
            def change():
                nonlocal n
                n = 5
            return lambda x: [x * n for _ in range(1)][0], change
        f, change = make(2)
    """,
    "default": reading("def g(n=2): return n", "g()", "g.__defaults__ = (3,)"),
    "keyword-default": reading("def g(*, n=2): return n", "g()", "g.__kwdefaults__['n'] = 3"),
    "function-code": reading("def g(): return 2", "g()", "g.__code__ = (lambda: 3).__code__"),
    "function-name": reading("def g(): pass", "len(g.__name__)", "g.__name__ = 'gg'"),
    "function-attribute": reading("def g(): return g.n\ng.n = 2", "g()", "g.n = 3"),
    "instance": reading("m = Plain(); m.a = Plain(); m.a.b = 2", "m.a.b", "m.a.b = 3"),
    "class": reading("Plain.n = 2; m = Plain()", "m.n", "Plain.n = 3"),
    "shadowed-by-instance": reading("Plain.n = 2; m = Plain()", "m.n", "m.n = 3"),
    "shadowed-by-subclass": reading("Plain.n = 2\nclass B(Plain): pass", "B().n", "B.n = 3"),
    "metaclass": reading("class M(type): n = 2\nclass A(metaclass=M): pass", "A.n", "M.n = 3"),
    "other-class": reading(
        "class A: n = 2\nclass B: n = 3\nm = A()", "m.n", "m.__class__ = B"
    ),
    "replaced-method": reading(
        "class A:\n def __len__(self): return 2\nm = A()", "len(m)", "A.__len__ = lambda _: 3"
    ),
    "added-special-method": reading("m = Plain()", "2 if m else 3", "Plain.__len__ = lambda _: 0"),
    "super": reading(
        """
        class A:
            def n(self): return self.k
        class B(A):
            def n(self): return super().n() + 1
        m = B(); m.k = 1
        """,
        "m.n()",
        "m.k = 2",
    ),
    "property": reading(
        "class A:\n k = 2\n n = property(lambda self: self.k)\nm = A()", "m.n", "A.k = 3"
    ),
    "class-method": reading("class A: k = 2; n = classmethod(lambda c: c.k)", "A.n()", "A.k = 3"),
    "cached-property": reading(
        "class A:\n @functools.cached_property\n def n(self): return 2\nm = A()", "m.n", "m.n = 3"
    ),
    "slot": reading("class A: __slots__ = ('n',)\nm = A(); m.n = 2", "m.n", "m.n = 3"),
    "private-slot": reading(
        "class A:\n __slots__ = ('__n',)\n def n(self): return self.__n\nm = A(); m._A__n = 2",
        "m.n()",
        "m._A__n = 3",
    ),
    "unset-slot": reading("class A: __slots__ = ('n',)\nm = A()", "getattr(m, 'n', 2)", "m.n = 3"),
    "hasattr": reading("m = Plain()", "1 + hasattr(m, 'n')", "m.n = None"),
    "computed-name": reading("m = Plain(); m.n1 = 2", "getattr(m, f'n{1}')", "m.n1 = 3"),
    "vars": reading("m = Plain(); m.a = 2", "sum(vars(m).values())", "m.b = 3"),
    "dict-of-instance": reading("m = Plain(); m.a = 2", "m.__dict__['a']", "m.a = 3"),
    "attrgetter": reading("m = Plain(); m.a = 2; g = operator.attrgetter('a')", "g(m)", "m.a = 3"),
    "format": reading("m = Plain(); m.a = 2", "int('{0.a}'.format(m))", "m.a = 3"),
    "match": """
        m = Plain(); m.a = 2
        def f(x):
            match m:
                case Plain(a=n): return x * n
        def change(): m.a = 3
    """,
    "own-getattr": reading(
        "class A(dict): __getattr__ = dict.__getitem__\nm = A(n=2)", "m.n", "m['n'] = 3"
    ),
    "own-getattribute": reading(
        "t = {'n': 2}\nclass A:\n def __getattribute__(self, k): return t.get(k)\nm = A()",
        "m.n",
        "t['n'] = 3",
    ),
    "namespaces-compared": reading(
        "a, b = types.SimpleNamespace(n=1), types.SimpleNamespace(n=1)", "1 + (a == b)", "b.n = 2"
    ),
    "namespace-found": reading(
        "a = types.SimpleNamespace(n=1); b = copy.copy(a)", "[a, b].count(b)", "b.n = 2"
    ),
    "registered-class": reading(
        "class A(abc.ABC): pass", "1 + isinstance(Plain(), A)", "A.register(Plain)"
    ),
    "environment": reading(
        "env = collections.UserDict()", "env.get('n', 2) * sys.float_info.radix", "env['n'] = 3"
    ),
    "replace": reading(
        "@dataclasses.dataclass(frozen=True)\nclass C: a: int; b: int\nc = C(1, 2)",
        "sum(dataclasses.astuple(dataclasses.replace(c, a=0)))",
        "object.__setattr__(c, 'b', 3)",
    ),
    "deepcopy": reading("m = Plain(); m.a = [2]", "copy.deepcopy(m).a[0]", "m.a[0] = 3"),
    "module": reading("m = types.ModuleType('m'); m.n = 2", "m.n", "m.n = 3"),
    "module-in-list": reading("m = [types.ModuleType('m')]; m[0].n = 2", "m[0].n", "m[0].n = 3"),
    "module-getattr": reading(
        "m = types.ModuleType('m'); t = [2]; m.__getattr__ = lambda _: t[0]", "m.n", "t[0] = 3"
    ),
    "import": """
        def f(x):
            from math import sqrt
            import os.path
            return x * sqrt(4) * len(os.path.sep)
        def change(): global f
    """,
    "list": reading("t = [2]", "sum(t)", "t.append(3)"),
    "long-list": reading("t = list(range(50_000))", "t[40_000] % 7", "t[40_000] = 0"),
    "list-of-tensors": reading("t = [tv.ones(2)]", "sum(t)", "t.append(tv.ones(2))"),
    "dict-order": reading("t = {2: 0, 3: 0}", "list(t)[0]", "t[2] = t.pop(2)"),
    "ordered-dict": reading(
        "t = collections.OrderedDict({2: 0, 3: 0})", "list(t)[0]", "t.move_to_end(2)"
    ),
    "counter": reading("t = collections.Counter(a=2)", "t['a'] + t['b']", "t['b'] = 1"),
    "chain-map": reading("a = {'n': 2}; t = collections.ChainMap(a)", "t['n']", "a['n'] = 3"),
    "dict-view": reading("a = {'n': 2}; t = a.values()", "sum(t)", "a['n'] = 3"),
    "mapping-proxy": reading("a = {'n': 2}; t = types.MappingProxyType(a)", "t['n']", "a['n'] = 3"),
    "deque": reading("t = collections.deque([2], 1)", "t[0]", "t.append(3)"),
    "set": reading("t = {2}", "max(t)", "t.add(3)"),
    "set-of-objects": reading(
        "a, b = Plain(), Plain(); t = {a}; m = [a]", "1 + (m[0] in t)", "m[0] = b"
    ),
    "ids": reading(
        "m = [tv.ones(2), tv.ones(2)]; t = {id(m[0])}\ndef is_frozen(w): return id(w) in t",
        "1 + is_frozen(m[0])",
        "m.reverse()",
    ),
    "objects-become-one": reading("m = [[], []]", "1 + (m[0] is m[1])", "m[0] = m[1]"),
    "objects-become-two": reading("m = [[]] * 2", "1 + (m[0] is m[1])", "m[0] = []"),
    "numpy-array": reading("t = np.ones(2)", "tv.asarray(t)", "t[1] = 3"),
    "numpy-view": reading("a = np.ones(4); t = a[::2]", "np.sum(t)", "a[2] = 3"),
    "numpy-base": reading("a = np.ones(4); t = a[::2]", "np.sum(t.base)", "a[1] = 3"),
    "array-protocol": reading(
        "class A:\n t = [2]\n def __array__(self, *_, **__): return np.array(self.t)\nm = A()",
        "tv.asarray(np.asarray(m))",
        "A.t[0] = 3",
    ),
    "bytearray": reading("t = bytearray([2])", "t[0]", "t[0] = 3"),
    "array": reading("t = array.array('i', [2])", "t[0]", "t[0] = 3"),
    "enum": reading(
        "E = enum.Enum('E', 'a b'); m = [E.a]", "m[0].value + (m[0] is E.b)", "m[0] = E.b"
    ),
    "partial": reading("t = [2]; g = functools.partial(sum, t)", "g()", "t[0] = 3"),
    "bound-builtin": reading("t = {'n': 2}; g = t.get", "g('n')", "t['n'] = 3"),
    "weak-reference": reading("m = Plain(); m.n = 2; r = weakref.ref(m)", "r().n", "m.n = 3"),
    "thread-local": reading("m = threading.local(); m.n = 2", "m.n", "m.n = 3"),
    "context": reading("v = contextvars.ContextVar('v', default=2)", "v.get()", "v.set(3)"),
    "cached-object": reading(
        "@functools.lru_cache\ndef g(): return [2]", "g()[0]", "g()[0] = 3"
    ),
    "cleared-cache": reading(
        "t = [2]\n@functools.cache\ndef g(): return t[0]", "g()", "t[0] = 3; g.cache_clear()"
    ),
    "single-dispatch": reading(
        "g = functools.singledispatch(lambda n: 2)", "g(1)", "g.register(int, lambda n: 3)"
    ),
    "generator": reading("t = [2]\ndef g(): yield from t", "any(n > 2 for n in g())", "t[0] = 3"),
    "context-manager": """
        t = [2]
        @contextlib.contextmanager
        def manager(): yield t[0]
        def f(x):
            with manager() as n, tv.default_dtype(tv.float32): return x * n / 2
        def change(): t[0] = 3
    """,
    "abstract-class": reading(
        "class A(abc.ABC, typing.Generic[typing.TypeVar('T')]): n = 2\nm = A()",
        "isinstance(m, A) * m.n + len(vars(m))",
        "A.n = 3",
    ),
    "under-grad": reading(
        "t = [2]; g = tv.grad(lambda y: y * t[0])", "g(tv.ones(()))", "t[0] = 3"
    ),
    "inner-compile": reading("t = [2]\n@tv.compile\ndef g(): return t[0]", "g()", "t[0] = 3"),
    "custom-rule": reading(
        """
        t = [2]
        g = tv.custom_vjp(lambda y: y * 1)
        g.defvjp(lambda y: (y * 1, None), lambda _, c: (c * t[0],))
        """,
        "tv.grad(g)(1.0)",
        "t[0] = 3",
    ),
    "silent-logger": """
        log, t = logging.Logger("quiet", logging.ERROR), [2]
        def f(x):
            log.debug("at %s", x)
            return x * t[0]
        def change(): t[0] = 3
    """,
    "restored": """
        m = Plain(); m.n, m.k = 2, 1
        def f(x):
            old, m.k = m.k, 5
            y = x * m.k * m.n
            m.k = old
            return y
        def change(): m.n = 3
    """,
    "argument-object": """
        m = Plain(); m.n = 2
        def f(x, given): return x * given.n
        def arguments(): return copy.copy(m),
        def change(): m.n = 3
    """,
    "argument-counter": """
        t = collections.Counter(a=2)
        def f(x, counts): return x * counts['a'], counts + counts
        def arguments(): return t,
        def change(): t['a'] = 3
    """,
    "argument-function": """
        t = [2]
        def f(x, g): return g(x)
        def arguments(): return (lambda n: lambda x: x * n)(t[0]),
        def change(): t[0] = 3
    """,
    "argument-array": """
        t = np.ones(2)
        def f(x, given): return x * given
        def arguments(): return t.copy(),
        def change(): t[0] = 3
    """,
    "argument-is-global": """
        w = tv.ones(2); t = [w]
        def f(x, given): return x * (1 + (given is w))
        def arguments(): return t
        def change(): t[0] = tv.ones(2)
    """,
}  # fmt: skip


@pytest.mark.parametrize("name", READS)
def test_a_replay_follows_what_the_call_read(name):
    expected, _ = run(READS[name], lambda f: f)
    got, ran = run(READS[name], tv.compile)
    assert got == expected
    assert not ran[CALLS - 1]
    assert not ran[-1]
    unchanged, _ = run(textwrap.dedent(READS[name]) + "\ndef change(): pass", lambda f: f)
    assert unchanged != expected or name == "import"


def doing(setup, statement, state="None"):
    """A program whose function has this line."""
    lines = ["def f(x):", "    y = x + 1", f"    {statement}", "    return y"]
    return "\n".join([textwrap.dedent(setup), *lines, f"def state(): return {state}"]), statement


NOT_REPLAYED = {
    "counter": doing("m = Plain(); m.t = 0", "m.t += 1", "m.t"),
    "slot": doing(
        "@dataclasses.dataclass(slots=True)\nclass S: w: object\ns = S(tv.ones(2))",
        "s.w = s.w - x",
        "s.w",
    ),
    "global": doing("w = tv.ones(2)", "global w; w = w - x", "w"),
    "class": doing("Plain.n = 0", "Plain.n += 1", "Plain.n"),
    "module": doing("m = types.ModuleType('m'); m.n = 0", "m.n += 1", "m.n"),
    "defaults": doing("def g(n=0): pass", "g.__defaults__ = (x,)", "g.__defaults__"),
    "class-of-instance": doing(
        "m = Plain()", "m.__class__ = type('C', (m.__class__,), {})", "len(type(m).__mro__)"
    ),
    "raw-memory": doing(
        "t = np.ones(2); m = Plain(); m.__array_interface__ = t.__array_interface__",
        "y = y + np.asarray(m)",
    ),
    "frozen": doing("m = Plain(); m.w = 0", "object.__setattr__(m, 'w', x)", "m.w"),
    "setattr": doing("m = Plain(); m.w1 = 0", "setattr(m, f'w{1}', x)", "m.w1"),
    "new-attribute": doing("m = Plain()", "setattr(m, f'w{len(vars(m))}', 1)", "vars(m)"),
    "append": doing("t = []", "t.append(y)", "t"),
    "new-key": doing("t = {}", "t[len(t)] = y", "t"),
    "pop": doing("t = list(range(20))", "y = y + t.pop()", "t"),
    "buffer": doing("t = np.zeros(2)", "t[0] += 1", "t.tolist()"),
    "buffer-put-back": (
        "t = np.zeros(2)\ndef f(x):\n t[0] += 1\n y = x * t[0]\n t[0] -= 1\n return y", "t[0] += 1"
    ),
    "context-variable": doing(
        "v = contextvars.ContextVar('v', default=0)", "v.set(v.get() + 1)", "v.get()"
    ),
    "python-random": doing("", "y = y + random.random()"),
    "python-generator": doing("r = random.Random(0)", "y = y + r.gauss(0, 1)"),
    "unseeded": doing("", "y = y + (random.Random().random() > 2)"),
    "numpy-random": doing("", "y = y + np.random.rand()"),
    "numpy-generator": doing("r = np.random.default_rng(0)", "y = y + r.normal()"),
    "iterator": doing("t = itertools.count()", "y = y + next(t)"),
    "generator": doing("t = (n for n in range(20))", "y = y + next(t)"),
    "clock": doing("", "y = y + (time.time() < 0)"),
    "print": doing("", "print(end='')"),
    "file": doing("", "open(os.devnull).close()"),
    "lock": doing("lock = threading.Lock()", "with lock: y = y * 2"),
    "thread": doing(
        "t = []", "h = threading.Thread(target=t.append, args=[1]); h.start(); h.join()", "t"
    ),
    "id": doing("t = [[]]", "y = y + (id(t[0]) == 0)"),
    "eval": doing("n = 2", "y = y * eval('n')"),
    "large-buffer": doing("t = np.zeros(3_000_000)", "y = y + t[0]"),
    "caught": doing("", "with contextlib.suppress(IndexError): y = y[tv.abs(x - 3)]"),
    "value": doing("", "y = y * 2 if x[0] > 3 else y"),
    "shape-from-values": doing("", "y = y[x > 3]"),
    "borrowed-memory": doing("t = np.ones(2)", "y = y + tv.from_dlpack(t)"),
    "effect-by-no-name": doing("", "x.__array_namespace__().synchronize()"),
    "shared-memory": doing("", "np.from_dlpack(x)[0] = 7; y = y + x"),
}  # fmt: skip


@pytest.mark.parametrize("name", NOT_REPLAYED)
def test_the_function_itself_runs_with_one_warning_that_names_the_line(name):
    program, statement = NOT_REPLAYED[name]
    expected, _ = run(program, lambda f: f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got, _ = run(program, tv.compile)
    assert got == expected
    (warning,) = caught
    assert (warning.category, warning.filename) == (RuntimeWarning, __file__)
    assert str(warning.message).startswith("compile: f runs uncompiled, since it ")
    assert str(warning.message).endswith(f"(`{statement}`)")


IGNORED = {
    "attribute-that-is-not-used": """
        m = Plain(); m.n, m.log, m.steps = 2, random.Random(), 0
        def f(x): return x * getattr(m, "n")
        def state(): m.steps += 1
    """,
    "count-with-the-name-of-a-method": """
        class Optimiser:
            def step(self, x): return x * len("w{}".format(1))
        m = Plain(); m.optimiser, m.step = Optimiser(), 0
        def f(x): return m.optimiser.step(x)
        def state(): m.step += 1
    """,
    "path-in-a-copied-object": """
        @dataclasses.dataclass
        class Config: n: int; folder: object
        config = Config(1, pathlib.Path("runs"))
        def f(x): return x * dataclasses.replace(config, n=2).n
    """,
    "line-that-does-not-run": """
        verbose = False
        def f(x):
            if verbose:
                print(time.time())
            return x
    """,
    "names-of-other-modules": """
        def f(x): return x * np.pi + tv.random.uniform(tv.random.key(0), (2,))
    """,
    "new-tensor-of-the-same-kind": """
        m = Plain(); m.w = tv.ones(2)
        def f(x): return x * m.w, m.w
        def state(): m.w = m.w + 1
    """,
    "view-inside-an-object": """
        data, places = tv.arange(20), itertools.count()
        @dataclasses.dataclass
        class Batch: rows: object
        def f(x, batch): return x * batch.rows[::-1] + data.sum()
        def arguments(): return Batch(data[next(places):][:2]),
    """,
    "same-tensor-stored-again": """
        m = Plain(); m.w = tv.zeros(2)
        def f(x): m.w += x
        def state(): return m.w
    """,
}


@pytest.mark.parametrize("name", IGNORED)
def test_one_trace_serves_despite(name):
    expected, _ = run(IGNORED[name], lambda f: f)
    assert run(IGNORED[name], tv.compile) == (expected, [True] + [False] * (2 * CALLS - 1))


RESULTS = """
    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen: y: object
    @dataclasses.dataclass
    class Doubling:
        y: object
        def __post_init__(self): self.y = self.y * 2
    class Layers(list):
        def __init__(self, *layers): super().__init__(layers)
    Pair = collections.namedtuple("Pair", "a b")
    kept = [tv.ones(2)]
    def f(x):
        y, loop = x * 2, []
        loop.append(loop)
        ordered = collections.OrderedDict(a=y, b=1)
        ordered.move_to_end("a")
        return (
            Frozen(y), Doubling(y), Layers(y, 2), Pair(y, None), ordered, {1}, slice(y, 2),
            collections.defaultdict(list, a=y), collections.deque([y], 3), np.arange(2),
            types.SimpleNamespace(y=y[::-1]), loop, kept,
        )
"""


def test_results_of_any_class_are_made_again():
    module = module_of(RESULTS)
    f, earlier = tv.compile(module.f), None
    for start in range(3):
        got = f(tv.arange(2) + start)
        assert repr(got) == repr(module.f(tv.arange(2) + start))
        assert got[0].y is got[2][0]
        assert got[-2][0] is got[-2]
        assert got[-1] is module.kept
        assert got[9] is not earlier
        earlier = got[9]


def test_a_result_that_cannot_be_made_again_is_the_functions_own():
    f = tv.compile(lambda x: lambda: x * 2)
    with pytest.warns(RuntimeWarning, match="returns a function"):
        assert [f(tv.asarray(n))().item() for n in range(3)] == [0, 2, 4]


def test_every_public_function_can_be_guarded():
    effects = {"from_dlpack", "load", "save", "profile", "synchronize"}
    effects |= {"set_backend", "set_default_dtype"}
    modules = tv, tv.nn, tv.linalg, tv.fft, tv.random
    named = [getattr(m, name) for m in modules for name in m.__all__ if name not in effects]
    methods = [each for each in vars(tv.Tensor).values() if callable(each)]
    f = tv.compile(lambda everything: len(everything))
    assert f([*named, *methods]) == len(named) + len(methods)
