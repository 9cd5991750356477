import math

import pytest

import trivet


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(tv=trivet, math=math)
