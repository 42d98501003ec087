"""Compilation, with the machine code kept between runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_HERE = Path(__file__).parent
# numba checks only a function's own file for changes, and these files call each other.
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py"))))
_CACHE = _HERE / "__pycache__" / _DIGEST.hexdigest()[:16]


def compiled(function: F) -> F:
    """Compile on first use, without reference counts, which would take most of a kernel's time.

    So a kernel cannot allocate: its caller passes in every array.
    """
    return _compile(function, _nrt=False)


def compiled_with_blas(function: F) -> F:
    """Compile a kernel that calls np.dot, which needs the reference counts."""
    return _compile(function, _nrt=True)


def _compile(function: F, **options: Any) -> F:
    """Keep the cache beside Python's bytecode, where only the program's owner can write.

    If that folder is read-only, numba takes the user's own cache folder.
    """
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    settings: Any = numba.config
    configured = settings.CACHE_DIR
    settings.CACHE_DIR = str(Path(configured, _CACHE.name) if configured else _CACHE)
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable: compile in every run
        return cast(F, numba.njit(**options)(function))
    finally:
        settings.CACHE_DIR = configured
