"""NumPy's ufuncs, each under all of its names."""

import trivet as tv
from trivet.numpy import _formulas
from trivet.numpy._ufunc import ufunc

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "divmod",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frexp",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matvec",
    "maximum",
    "minimum",
    "mod",
    "modf",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "spacing",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "ufunc",
    "vecdot",
    "vecmat",
]  # fmt: skip

absolute = abs = ufunc("absolute", tv.abs)
add = ufunc("add", tv.add)
arccos = acos = ufunc("arccos", tv.acos)
arccosh = acosh = ufunc("arccosh", tv.acosh)
arcsin = asin = ufunc("arcsin", tv.asin)
arcsinh = asinh = ufunc("arcsinh", tv.asinh)
arctan = atan = ufunc("arctan", tv.atan)
arctan2 = atan2 = ufunc("arctan2", tv.atan2)
arctanh = atanh = ufunc("arctanh", tv.atanh)
bitwise_and = ufunc("bitwise_and", tv.bitwise_and)
bitwise_count = ufunc("bitwise_count", _formulas.bitwise_count)
bitwise_or = ufunc("bitwise_or", tv.bitwise_or)
bitwise_xor = ufunc("bitwise_xor", tv.bitwise_xor)
cbrt = ufunc("cbrt", _formulas.cbrt)
ceil = ufunc("ceil", tv.ceil)
conjugate = conj = ufunc("conjugate", _formulas.conjugate)
copysign = ufunc("copysign", tv.copysign)
cos = ufunc("cos", tv.cos)
cosh = ufunc("cosh", tv.cosh)
deg2rad = ufunc("deg2rad", _formulas.radians)
degrees = ufunc("degrees", _formulas.degrees)
divide = true_divide = ufunc("divide", tv.divide)
divmod = ufunc("divmod", _formulas.divmod)
equal = ufunc("equal", tv.equal)
exp = ufunc("exp", tv.exp)
exp2 = ufunc("exp2", _formulas.exp2)
expm1 = ufunc("expm1", tv.expm1)
fabs = ufunc("fabs", _formulas.fabs)
float_power = ufunc("float_power", _formulas.float_power)
floor = ufunc("floor", tv.floor)
floor_divide = ufunc("floor_divide", tv.floor_divide)
fmax = ufunc("fmax", _formulas.fmax)
fmin = ufunc("fmin", _formulas.fmin)
fmod = ufunc("fmod", _formulas.fmod)
frexp = ufunc("frexp", _formulas.frexp)
gcd = ufunc("gcd", _formulas.gcd)
greater = ufunc("greater", tv.greater)
greater_equal = ufunc("greater_equal", tv.greater_equal)
heaviside = ufunc("heaviside", _formulas.heaviside)
hypot = ufunc("hypot", tv.hypot)
invert = bitwise_invert = bitwise_not = ufunc("invert", tv.bitwise_invert)
isfinite = ufunc("isfinite", tv.isfinite)
isinf = ufunc("isinf", tv.isinf)
isnan = ufunc("isnan", tv.isnan)
lcm = ufunc("lcm", _formulas.lcm)
ldexp = ufunc("ldexp", _formulas.ldexp)
left_shift = bitwise_left_shift = ufunc("left_shift", tv.bitwise_left_shift)
less = ufunc("less", tv.less)
less_equal = ufunc("less_equal", tv.less_equal)
log = ufunc("log", tv.log)
log10 = ufunc("log10", tv.log10)
log1p = ufunc("log1p", tv.log1p)
log2 = ufunc("log2", tv.log2)
logaddexp = ufunc("logaddexp", tv.logaddexp)
logaddexp2 = ufunc("logaddexp2", _formulas.logaddexp2)
logical_and = ufunc("logical_and", tv.logical_and)
logical_not = ufunc("logical_not", tv.logical_not)
logical_or = ufunc("logical_or", tv.logical_or)
logical_xor = ufunc("logical_xor", tv.logical_xor)
matmul = ufunc("matmul", tv.matmul)
matvec = ufunc("matvec", _formulas.matvec)
maximum = ufunc("maximum", tv.maximum)
minimum = ufunc("minimum", tv.minimum)
modf = ufunc("modf", _formulas.modf)
multiply = ufunc("multiply", tv.multiply)
negative = ufunc("negative", tv.negative)
nextafter = ufunc("nextafter", tv.nextafter)
not_equal = ufunc("not_equal", tv.not_equal)
positive = ufunc("positive", tv.positive)
power = pow = ufunc("power", _formulas.power)
rad2deg = ufunc("rad2deg", _formulas.degrees)
radians = ufunc("radians", _formulas.radians)
reciprocal = ufunc("reciprocal", _formulas.reciprocal)
remainder = mod = ufunc("remainder", tv.remainder)
right_shift = bitwise_right_shift = ufunc("right_shift", tv.bitwise_right_shift)
rint = ufunc("rint", _formulas.rint)
sign = ufunc("sign", tv.sign)
signbit = ufunc("signbit", tv.signbit)
sin = ufunc("sin", tv.sin)
sinh = ufunc("sinh", tv.sinh)
spacing = ufunc("spacing", _formulas.spacing)
sqrt = ufunc("sqrt", tv.sqrt)
square = ufunc("square", tv.square)
subtract = ufunc("subtract", tv.subtract)
tan = ufunc("tan", tv.tan)
tanh = ufunc("tanh", tv.tanh)
trunc = ufunc("trunc", tv.trunc)
vecdot = ufunc("vecdot", _formulas.vecdot)
vecmat = ufunc("vecmat", _formulas.vecmat)
