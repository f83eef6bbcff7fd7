"""The one way hot loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function with Numba, releasing the GIL and caching the machine code where possible."""
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(nogil=True)(function)
