"""How the workflow kernels are compiled."""

from pathlib import Path

from kdqn_daemon import compiling
from kdqn_daemon.compiling import F

_HERE = Path(__file__).parent
_CACHE = compiling.cache_folder(_HERE, _HERE.glob("*.py"))


def compiled(function: F) -> F:
    """Compile on first use, without reference counts, which would take most of a kernel's time.

    So a kernel cannot allocate: its caller passes in every array.
    """
    return compiling.cached(function, _CACHE, _nrt=False)


def compiled_with_blas(function: F) -> F:
    """Compile a kernel that calls np.dot, which needs the reference counts."""
    return compiling.cached(function, _CACHE, _nrt=True)
