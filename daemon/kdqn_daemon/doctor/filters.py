"""Checks of available_filters and enabled_filters."""

from collections.abc import Iterator

from kdqn_daemon.doctor import lines
from kdqn_daemon.doctor.findings import Finding, fault, warning
from kdqn_daemon.doctor.lines import FILTER, OUR_FILTERS
from kdqn_daemon.doctor.loading import STOPS
from kdqn_daemon.doctor.site import Site

HARD_AFFINITY = ["ServerGroupAntiAffinityFilter", "ServerGroupAffinityFilter"]


def ours_loaded(site: Site) -> Iterator[Finding]:
    options, fix = site.nova.filter_scheduler, str(site.lines)
    available, enabled = options.available_filters, options.enabled_filters
    misspelt = [path for path in available if lines.is_ours(path) and path not in OUR_FILTERS]
    if wrong := [path for path in available if "," in path or not path] + misspelt:
        yield fault(f"Nova cannot import {wrong[0]!r}, {STOPS}", fix)
    elif not any(path.startswith("nova.") for path in available):
        yield fault("Setting available_filters has dropped Nova's own filters", fix)
    elif unavailable := _unavailable(site):
        yield fault(f"{unavailable[0]} is enabled but not available, {STOPS}", fix)
    if wrong := [
        name for name in enabled if name != FILTER and ("." in name or lines.is_ours(name))
    ]:
        yield fault(f"enabled_filters takes exact, bare class names, not {wrong[0]}", fix)
    elif FILTER not in enabled:
        yield warning(f"{FILTER} is not enabled, so Nova weighs every host", fix)


def _unavailable(site: Site) -> list[str]:
    """Return the enabled filters that only the advised lines make available."""
    options = site.nova.filter_scheduler
    given, advised = set[str](), {FILTER}
    for path, entry in site.loaded.filters.items():
        (given if path in options.available_filters else advised).update(
            map(lines.class_name, entry.classes)
        )
    if set(OUR_FILTERS) & set(options.available_filters):
        given.add(FILTER)
    return [name for name in options.enabled_filters if name in advised - given]


def ours_in_place(site: Site) -> Iterator[Finding]:
    enabled, advised = site.nova.filter_scheduler.enabled_filters, site.lines.enabled_filters
    if FILTER not in enabled:
        return
    place, first = enabled.index(FILTER), advised[: advised.index(FILTER)]
    later, fix = enabled[place + 1 :], str(site.lines)
    if FILTER in later:
        yield warning(f"{FILTER} is listed twice, so it does not narrow the list", fix)
    elif first and first[-1] in later:
        yield warning(f"{first[-1]} judges the whole list, so {FILTER} cannot go before it", fix)
    elif slow := [name for name in enabled[:place] if name not in first]:
        yield warning(f"{slow[0]} comes before {FILTER}, which is correct but slow", fix)


def hard_affinity(site: Site) -> Iterator[Finding]:
    enabled = site.nova.filter_scheduler.enabled_filters
    if absent := [name for name in HARD_AFFINITY if name not in enabled]:
        yield warning(
            "nova-conductor will refuse groups with hard (anti-)affinity",
            f"To allow them, add {' and '.join(absent)} to enabled_filters",
        )
