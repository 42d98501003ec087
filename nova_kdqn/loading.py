"""Bridges stevedore to Nova, which loads plugins by class path only."""

from typing import Any

import stevedore


def _fail(manager: Any, entry_point: Any, error: BaseException) -> None:
    # Left alone, stevedore skips the plugin, and Nova starts without it.
    raise error


def load_classes(namespace: str) -> list[type]:
    manager: Any = stevedore.ExtensionManager(namespace, on_load_failure_callback=_fail)
    classes = [extension.plugin for extension in manager]
    if not classes:
        raise RuntimeError(f"No entry point in {namespace}; install nova-kdqn with pip")
    return list(dict.fromkeys(classes))  # Nova would count a repeated weigher twice
