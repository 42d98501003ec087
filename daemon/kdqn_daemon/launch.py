"""Console scripts. They exist in the plain install too, so they must explain what is missing."""

import atexit
import gc
import importlib
import os
import sys


def hide_eventlet() -> None:
    """Beside Nova, the oslo libraries would import it, at the price of a page of warnings."""
    sys.modules.setdefault("eventlet", None)  # type: ignore[arg-type]


def _run(module: str) -> int:
    if sys.version_info < (3, 11):
        sys.exit(
            f"This program needs Python 3.11 or later, but runs on {sys.version.split()[0]}. Only "
            "the Nova plugin supports 3.10; install the daemon in an environment of its own."
        )
    # The matrices are small: BLAS threads would only spin, and take cores from Nova.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    hide_eventlet()
    try:
        return int(importlib.import_module(module).main(sys.argv[1:]))
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. This program needs the daemon extra: pip install '.[daemon]'")


def kdqn() -> int:
    # At the usual 700, collections take a twentieth of a replay. At 100,000, a large report's
    # garbage takes a gigabyte more.
    gc.set_threshold(10_000, 100)
    atexit.register(gc.freeze)  # or the last collections would walk all of numba's objects
    return _run("kdqn_daemon.cli.main")


def kdqn_api() -> int:
    return _run("kdqn_daemon.api.main")


def kdqn_daemon() -> int:
    return _run("kdqn_daemon.serving.main")
