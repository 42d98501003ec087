"""Compilation with numba, with the machine code kept between runs."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])
_SWAPPING = threading.Lock()  # numba has one cache folder for the whole process


def cache_folder(beside: Path, sources: Iterable[Path]) -> Path:
    """numba checks only a function's own file for changes, so name every file that it calls."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources)))
    return beside / "__pycache__" / digest.hexdigest()[:16]


def cached(function: F, folder: Path, signature: str | None = None, **options: Any) -> F:
    """Keep the cache beside Python's bytecode, where only the program's owner can write.

    If that folder is read-only, numba takes the user's own cache folder. With a signature, the
    function is compiled now, and never again for other types.
    """
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    settings: Any = numba.config
    with _SWAPPING:
        configured = settings.CACHE_DIR
        settings.CACHE_DIR = str(Path(configured, folder.name) if configured else folder)
        try:
            dispatcher: Any = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder is writable: compile in every run
            dispatcher = numba.njit(**options)(function)
        finally:
            settings.CACHE_DIR = configured
    if signature:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return cast(F, dispatcher)
