"""Checks that nova-scheduler will start, and with all that the site has named."""

import difflib
from collections.abc import Iterator

from kdqn_daemon.doctor import lines
from kdqn_daemon.doctor.findings import Finding, fault, skipped, warning
from kdqn_daemon.doctor.site import Site

STOPS = "so nova-scheduler will not start"


def removed_filters(site: Site) -> Iterator[Finding]:
    for name in map(lines.class_name, site.nova.filter_scheduler.enabled_filters):
        if name in site.removed_filters:
            yield fault(f"Nova has removed {name}, {STOPS}", str(site.lines))


def classes_load(site: Site) -> Iterator[Finding]:
    """These are the faults that the advised lines do not mend."""
    loaded = site.loaded
    if loaded.error:
        problem = f"{loaded.python} cannot load Nova, so no class was tried: {loaded.error}"
        yield skipped(problem, "Give Nova's interpreter as --nova-python")
        return
    for path, entry in [*loaded.filters.items(), *loaded.weighers.items()]:
        if entry.error:
            package = "nova-kdqn" if lines.is_ours(path) else "its package"
            fix = f"Install {package} for {loaded.python}, or mend the entry"
            yield fault(f"Nova cannot load {path} ({entry.error}), {STOPS}", fix)
    known = {lines.class_name(path) for each in loaded.filters.values() for path in each.classes}
    for name in site.lines.enabled_filters:
        if name not in known and name != lines.FILTER:
            fix = "Add an available_filters line for it, or take it out of enabled_filters"
            if close := difflib.get_close_matches(name, known, 1, cutoff=0.85):
                fix = f"Did you mean {close[0]}? {fix}"
            yield fault(f"No entry of available_filters gives {name}, {STOPS}", fix)


def nothing_dropped(site: Site) -> Iterator[Finding]:
    for option, overrides in [
        ("enabled_filters", site.filter_overrides),
        ("weight_classes", site.weigher_overrides),
    ]:
        for override in overrides:
            dropped = lines.dropped(override, site.nova.filter_scheduler[option])
            if lost := [name for name in dropped if name not in site.removed_filters]:
                problem = f"{override.file} sets {option} again, and drops {', '.join(lost)}"
                if lines.is_accidental(override):
                    yield fault(problem, str(site.lines))
                else:
                    yield warning(problem, "If that is meant, take the earlier line out")
