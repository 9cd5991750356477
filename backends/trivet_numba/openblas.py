"""Has the threads of NumPy's OpenBLAS rest soon after a product.

They wait busily for a tenth of a second and never give way, which leaves kernels a single core.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys

_SETTING = "OPENBLAS_THREAD_TIMEOUT"
_PATIENCE = 18  # as a power of two of clock cycles: about 100 microseconds


@functools.cache
def shorten_waiting() -> None:
    """Unless the user has set the wait, or another thread could be in the midst of a product."""
    if _SETTING in os.environ or len(sys._current_frames()) > 1:
        return
    with contextlib.suppress(AttributeError, KeyError, OSError):  # NumPy has another BLAS
        library = ctypes.PyDLL(sys.modules["numpy._core._multiarray_umath"].__file__)
        read_settings, stop_threads = library.openblas_read_env, library.blas_thread_shutdown_
        os.environ[_SETTING] = str(_PATIENCE)
        read_settings()
        del os.environ[_SETTING]
        stop_threads()  # as for a fork; the next product starts new ones, which have the setting
