"""One site's scheduler: what its files say, what they should say, and what its Python loads."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from oslo_config import cfg

from kdqn_daemon.doctor import lines, nova_config, nova_python

# Only these are ever taken out of a site's list. Any other that fails to load may be the only
# thing that keeps two tenants apart.
REMOVED_FILTERS = {
    *("AvailabilityZoneFilter", "RetryFilter", "TrustedFilter", "TypeAffinityFilter"),
    *(
        f"{kind}{resource}Filter"
        for kind in ("", "Aggregate", "Exact")
        for resource in ("Core", "Ram", "Disk")
    ),
}


@dataclasses.dataclass(frozen=True)
class Site:
    nova: cfg.ConfigOpts
    filter_overrides: list[nova_config.Override]
    weigher_overrides: list[nova_config.Override]
    lines: lines.Lines
    loaded: nova_python.Answer  # for all that the lines name
    removed_filters: set[str]  # gone from Nova, and not supplied by the site


def read(paths: Sequence[Path], python: str | None) -> Site:
    """Raises KdqnError for a file that Nova could not read."""
    files = nova_config.files(paths)
    nova = nova_config.load(files)
    filter_overrides = nova_config.overrides(files, "enabled_filters")
    weigher_overrides = nova_config.overrides(files, "weight_classes")
    wanted = lines.for_site(nova, filter_overrides, weigher_overrides)
    loaded = nova_python.ask(python or nova_python.find(), files, wanted)
    supplied = [path for path in wanted.available_filters if not path.startswith("nova.")]
    supplied += [path for entry in loaded.filters.values() for path in entry.classes]
    removed = REMOVED_FILTERS - set(map(lines.class_name, supplied))
    enabled = [name for name in wanted.enabled_filters if name not in {*removed, lines.FILTER}]
    # A filter that judges the whole list has to see all of it.
    whole_list = {name for entry in loaded.filters.values() for name in entry.whole_list}
    place = max((n + 1 for n, name in enumerate(enabled) if name in whole_list), default=0)
    enabled.insert(place, lines.FILTER)
    advised = wanted._replace(enabled_filters=enabled)
    return Site(nova, filter_overrides, weigher_overrides, advised, loaded, removed)
