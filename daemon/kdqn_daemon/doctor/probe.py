"""A script for Nova's Python, which may be 3.10, be in a container, and lack this package.

It reads a question as JSON, loads filters and weighers as nova-scheduler does, and prints what
happened as its last line. It opens no database and no broker.
"""

import contextlib
import importlib
import importlib.metadata
import json
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def plugin() -> tuple[str, int] | None:
    try:
        protocol = importlib.import_module("nova_kdqn.protocol")
        return importlib.metadata.version("nova-kdqn"), protocol.VERSION
    except ImportError:
        return None


def configure(texts: list[str]) -> None:
    """Constructors read options. The files come as text, since their paths may differ here."""
    importlib.import_module("nova.objects").register_all()
    with tempfile.TemporaryDirectory() as folder:
        for index, text in enumerate(texts):
            Path(folder, f"{index:04}.conf").write_text(text, encoding="utf-8")
        options = importlib.import_module("nova.conf").CONF
        options([f"--config-dir={folder}"], project="nova", default_config_files=[])


def load(handler: Any, entry: str, only: Collection[str] | None = None) -> dict[str, Any]:
    """Import an entry of nova.conf, and make an instance of each class, or only of those named."""
    found: dict[str, Any] = {"classes": [], "multipliers": {}, "whole_list": [], "error": ""}
    host_by_host = importlib.import_module("nova.filters").BaseFilter.filter_all
    blank_host = importlib.import_module("nova.scheduler.host_manager").HostState("", "", "")
    try:
        classes = handler.get_matching_classes([entry])
        found["classes"] = [f"{each.__module__}.{each.__name__}" for each in classes]
        for path, each in zip(found["classes"], classes, strict=True):
            if getattr(each, "filter_all", host_by_host) is not host_by_host:
                found["whole_list"].append(each.__name__)
            if only is None or each.__name__ in only:
                instance = each()
                # A filter has no multiplier, and a site's weigher may need a real host for its own.
                with contextlib.suppress(Exception):
                    found["multipliers"][path] = float(instance.weight_multiplier(blank_host))
    except Exception as error:
        found["error"] = describe(error)
    return found


def answer(question: dict[str, Any]) -> dict[str, Any]:
    try:
        configure(question["files"])
        filters = importlib.import_module("nova.scheduler.filters").HostFilterHandler()
        weighers = importlib.import_module("nova.scheduler.weights").HostWeightHandler()
    except Exception as error:
        return {"plugin": plugin(), "error": describe(error), "filters": {}, "weighers": {}}
    enabled = question["enabled_filters"]
    return {
        "plugin": plugin(),
        "error": "",
        "filters": {each: load(filters, each, enabled) for each in question["available_filters"]},
        "weighers": {each: load(weighers, each) for each in question["weight_classes"]},
    }


if __name__ == "__main__":
    # The current directory may be a checkout, which must not pass for an install.
    sys.path[:] = filter(None, sys.path)
    print(f"\n{json.dumps(answer(json.load(sys.stdin)))}")
