"""How inner loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

from emonb._runtime import cache


def kernel(function: Callable[..., Any], *, ordered: bool = False) -> Callable[..., Any]:
    """Compile a loop with numba: free of the GIL, vectorised, and cached on disk wherever that is writable.

    Sums may be added up in any order, unless the loop must stay ``ordered``.
    """
    # numba recompiles when a function's own file changes, but not for the loops and constants that it takes from
    # other files. It files its work under the qualified name, so we make that name depend on them.
    function.__qualname__ += "_" + cache.analysis_digest()[:8]
    liberties = {"contract"} if ordered else {"reassoc", "contract", "arcp", "nsz"}
    # Without forceinline, a callee has two compiled forms that sum in different orders. The process that compiles
    # would run one and every later process the other, so the first run after an install would round differently.
    options = {"nogil": True, "error_model": "numpy", "fastmath": liberties, "forceinline": True}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return njit(**options)(function)
