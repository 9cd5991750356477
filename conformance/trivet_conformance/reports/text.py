"""What all formats say in the same way."""

from __future__ import annotations

import re

from trivet_conformance import tolerances

# Controls, which steer a terminal or break XML; the marks that reorder text; lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """A plugin's text, with escapes such as `\\x1b` for what would not stay text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


TOLERANCES = {
    "Arithmetic but float `pow`, comparisons, casts, movement, sorting, all integer work": (
        "None. Zeros keep their sign, except in a maximum or minimum; NaN payloads are free"
    ),
    "`sqrt`, casts from float64 to a half type": "1 ulp",
    "`exp`, `pow` and the other functions": (
        f"{tolerances.FUNCTION_ULPS} ulps; {tolerances.HALF_FUNCTION_ULPS} ulp in the half types"
    ),
    "Sums, products, scans, `matmul` and scatters of `n` terms": (
        "1 ulp, plus `n * eps` times the sum of the terms' sizes (for a product, its own size), "
        "which any order meets. Sums of small whole numbers get the 1 ulp alone"
    ),
    "Complex `*`, `/`, `square`, `sign`; other complex functions": (
        f"{tolerances.COMPLEX_ARITHMETIC_ULPS} ulps of the modulus; "
        f"{tolerances.COMPLEX_FUNCTION_ULPS} ulps. "
        f"`pow` scales its {tolerances.COMPLEX_ARITHMETIC_ULPS} by `2 + abs(y * log(x))`"
    ),
    "Factorisations and FFTs": (
        f"{tolerances.NORMWISE_STEPS} eps of the largest value for each row, "
        "or each doubling of the length"
    ),
    "`nn`": (
        "Built from the rows above, with one more rounding for a convolution's bias "
        "and for half-type attention weights, and that of each position in `interpolate`"
    ),
    "`var`, `std`": "The same kind of bound, for two passes or Welford's method",
    "Long sums of positive terms": (
        f"`{tolerances.BLOCKED_SUM_STEPS} * eps`, relative, which needs blocks"
    ),
    "`trivet.numpy`, beside NumPy's own result": (
        f"`{tolerances.FEW_STEPS} * eps` of the largest value, or of 1"
    ),
    "A warm call on other values, beside the first on those": (
        "`sqrt(eps)` of the largest value, in the dtype's own `eps`. "
        "The other warm calls meet the rows above"
    ),
    "A gradient's product with a direction": (
        f"{10 * tolerances.DIFFERENCES_AGREE:.0e} in float64, "
        f"{tolerances.GRADIENT_ULPS['float32']} ulps in float32 and "
        f"{tolerances.GRADIENT_ULPS['float16']} in the half types, "
        "of 1 plus the sum of the terms' sizes"
    ),
}
