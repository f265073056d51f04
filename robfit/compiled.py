"""How kernels are compiled, and the BLAS and LAPACK routines that they call.

numba's cache does not notice a change in another file, so each kernel stands in the same file
as every kernel that it calls.
"""

from collections.abc import Callable
from typing import Any

from llvmlite.binding import add_symbol
from numba import njit, types
from numba.extending import get_cython_function_address

# Sums may be reordered, which vectorizes them; NaN and inf keep their meaning.
_FLAGS: Any = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

helper = njit(**_FLAGS | {"no_cpython_wrapper": True})  # for kernels alone to call


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use, and cached if numba finds a folder that it can write to."""
    try:
        return njit(cache=True, nogil=True, **_FLAGS)(function)
    except RuntimeError:
        return njit(nogil=True, **_FLAGS)(function)


def _routine(library: str, name: str, arguments: int) -> Any:
    """A Fortran routine of SciPy's, linked by name so that the kernels can be cached."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    add_symbol(f"robfit_{name}", address)
    return types.ExternalFunction(f"robfit_{name}", types.void(*[types.uintp] * arguments))


dsyrk = _routine("blas", "dsyrk", 10)
dpotrf = _routine("lapack", "dpotrf", 5)
