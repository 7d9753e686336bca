"""The numba decorators that all kernels use. Compiled code is cached on disk."""

from collections.abc import Callable
from typing import cast

import numba


def jit_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` so that it releases the GIL."""
    return cast(Callable[P, R], numba.njit(cache=True, nogil=True)(function))


def jit_inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` and inline it into its callers, avoiding the cost of passing arrays."""
    return cast(Callable[P, R], numba.njit(cache=True, forceinline=True)(function))


def jit_fastmath[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` like `jit_kernel`, but allow reordered sums, so that loops vectorize."""
    decorator = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(Callable[P, R], decorator(function))
