"""The places where a Python program keeps state. `$` in each text stands for the holder's name."""

from __future__ import annotations

from typing import NamedTuple


class Place(NamedTuple):
    """Where one value is kept, which `{}` stands for."""

    setup: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    holds_anything: bool = True
    """Otherwise it converts a number to its own type."""


def _attribute(setup: str, *other_reads: str) -> Place:
    return Place(
        setup, ("$.a", "getattr($, 'a')", *other_reads), ("$.a = {}", "setattr($, 'a', {})")
    )


VARIABLE = Place("$ = {}", ("$",), ("$ = {}",))

PLACES = (
    VARIABLE,
    VARIABLE,
    _attribute("class Class_$: pass\n$ = Class_$()\n$.a = {}", "vars($)['a']"),
    _attribute("$ = types.SimpleNamespace(a={})"),
    _attribute("$ = types.ModuleType('$')\n$.a = {}"),
    _attribute("class $:\n    a = {}", "$().a"),
    _attribute("def $(): pass\n$.a = {}"),
    _attribute(
        "@dataclasses.dataclass(slots=True)\nclass Class_$:\n    a: object\n$ = Class_$({})"
    ),
    Place(
        "class Base_$:\n    a = {}\nclass Class_$(Base_$): pass\n$ = Class_$()",
        ("$.a",),
        ("Base_$.a = {}", "Base_$.a = {}", "Class_$.a = {}", "$.a = {}"),
    ),
    Place(
        "class Class_$:\n    def get(self): return self._a\n    a = property(get)\n"
        "$ = Class_$()\n$._a = {}",
        ("$.a", "$.get()"),
        ("$._a = {}", "$.__dict__.update(_a={})"),
    ),
    Place(
        "class Class_$(dict):\n    __getattr__ = dict.get\n$ = Class_$(a={})",
        ("$.a", "$['a']"),
        ("$['a'] = {}",),
    ),
    Place(
        "@dataclasses.dataclass(frozen=True)\nclass Class_$:\n    a: object\n$ = [Class_$({})]",
        ("$[0].a",),
        ("$[0] = Class_$({})",),
    ),
    Place("def $(a={}): return a", ("$()",), ("$.__defaults__ = ({},)",)),
    Place("$ = [lambda a={}: a]", ("$[0]()",), ("$[0] = lambda a={}: a",)),
    Place("$ = [{}]", ("$[-1]", "list(reversed($))[0]"), ("$[-1] = {}", "$.append({})")),
    Place("$ = dict(a={})", ("$['a']", "$.get('a')", "[*$.values()][0]"), ("$['a'] = {}",)),
    Place(
        "$ = (dict(a=[0, {}]),)", ("$[0]['a'][1]",), ("$[0]['a'][1] = {}", "$[0]['a'] = [{}] * 2")
    ),
    Place(
        "$ = collections.deque([{}], 2)", ("$[0]", "$[-1]"), ("$.append({})", "$.appendleft({})")
    ),
    Place("$ = collections.Counter()\n$['a'] = {}", ("$['a']",), ("$['a'] = {}",)),
    Place("$ = collections.defaultdict(int, a={})", ("$['a']",), ("$['a'] = {}",)),
    Place(
        "$ = collections.OrderedDict(a={}, b=3)",
        ("next(iter($.values()))",),
        ("$['a'] = {}", "$.move_to_end(next(iter($)))"),
        False,
    ),
    Place(
        "class Class_$:\n    def get(self, a={}): return a\n$ = Class_$()",
        ("$.get()",),
        (
            "Class_$.get = lambda self, a={}: a",
            "$.get = lambda a={}: a",
            "$.__class__ = type('Other', (Class_$,), dict(get=lambda self, a={}: a))",
        ),
    ),
    Place(
        "class Class_$:\n    def __getattr__(self, name): return self.inner[name]\n"
        "$ = Class_$()\n$.inner = dict(a={})",
        ("$.a", "operator.attrgetter('a')($)"),
        ("$.inner['a'] = {}", "$.a = {}", "vars($).pop('a', 0)"),
    ),
    Place(
        "$ = types.SimpleNamespace(b={})",
        ("getattr($, 'a', $.b)", "($.a if hasattr($, 'a') else $.b)"),
        ("$.a = {}", "$.b = {}", "vars($).pop('a', 0)"),
    ),
    Place("$ = functools.partial(lambda a: a, a={})", ("$()",), ("$.keywords['a'] = {}",)),
    Place(
        "inner_$ = [{}]\n$ = functools.lru_cache(lambda: inner_$[0])",
        ("$()",),
        ("inner_$[0] = {}", "inner_$[0] = {}; $.cache_clear()"),
    ),
    Place("inner_$ = [{}]\n$ = xp.compile(lambda: inner_$[0])", ("$()",), ("inner_$[0] = {}",)),
    Place("class inner_$:\n    a = {}\n$ = weakref.ref(inner_$)", ("$().a",), ("inner_$.a = {}",)),
    Place(
        "inner_$ = dict(a={})\n$ = collections.ChainMap(dict(), types.MappingProxyType(inner_$))",
        ("$['a']",),
        ("inner_$['a'] = {}", "$['a'] = {}"),
    ),
    Place(
        "$ = types.SimpleNamespace(a=str(float({})))",
        ("float($.a)", "float('%(a)s' % vars($))", "len(repr($))"),
        ("$.a = str(float({}))",),
        False,
    ),
    _attribute("$ = threading.local()\n$.a = {}"),
    Place("$ = contextvars.ContextVar('$')\n$.set({})", ("$.get()",), ("$.set({})",)),
    Place(
        "$ = set([{}])",
        ("len($)", "(2 in $)", "max($)"),
        ("$.add({})", "$.clear(); $.add({})"),
        False,
    ),
    Place("$ = array.array('d', [{}])", ("$[0]", "sum($)"), ("$[0] = {}", "$.append({})"), False),
    Place("$ = bytearray([int(abs({})) % 9])", ("$[0]",), ("$[0] = int(abs({})) % 9",), False),
    Place(
        "$ = np.full(3, {}, 'float32')",
        ("$[1]", "$.tolist()[1]", "float($.max())"),
        ("$[1] = {}", "$.fill({})", "$[::-1][1:] += {}"),
        False,
    ),
)

# Each is a setup, and an expression that gives another number every time.
SOURCES = (
    ("$ = itertools.count()", "next($)"),
    ("$ = (n % 3 for n in range(10**6))", "next($)"),
    ("$ = iter(list(range(999)))", "next($)"),
    ("$ = list(range(999))", "$.pop()"),
    ("$ = random.Random(1)", "$.random()"),
    ("$ = random.Random(2).randint", "$(0, 9)"),
    ("$ = random\n$.seed(3)", "$.gauss()"),
    ("$ = np.random.default_rng(4)", "$.random()"),
    ("$ = np.random.default_rng(5)", "xp.asarray($.random(width, 'float32'))"),
    ("$ = np.random\n$.seed(6)", "$.randint(9)"),
)
