"""The lines that add the plugin to one site's nova.conf, and keep all that the site has."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oslo_config import cfg

from kdqn_daemon.doctor.nova_config import STOCK_FILTERS, STOCK_WEIGHERS, Override
from nova_kdqn.weigher_roles import NOVA_PACKAGE

FILTER = "KdqnFilter"
OUR_FILTERS = ("nova_kdqn.filters.all_filters", f"nova_kdqn.filters.{FILTER}")
OUR_WEIGHERS = ("nova_kdqn.weighers.all_weighers", "nova_kdqn.weighers.KdqnWeigher")
SOFT_AFFINITY = [
    f"{NOVA_PACKAGE}affinity.ServerGroupSoftAffinityWeigher",
    f"{NOVA_PACKAGE}affinity.ServerGroupSoftAntiAffinityWeigher",
]
SECTION = "[filter_scheduler]"


class Lines(NamedTuple):
    available_filters: list[str]
    enabled_filters: list[str]
    weight_classes: list[str]

    def __str__(self) -> str:
        return "\n".join(
            [
                SECTION,
                *(f"available_filters = {path}" for path in self.available_filters),
                f"enabled_filters = {','.join(self.enabled_filters)}",
                f"weight_classes = {','.join(self.weight_classes)}",
            ]
        )


def is_ours(entry: str) -> bool:
    """Misspelt entries count too."""
    return entry.lower().startswith(("nova_kdqn", "nova-kdqn", "kdqn"))


def class_name(path: str) -> str:
    return path.rpartition(".")[2]


def dropped(override: Override, final: Sequence[str]) -> list[str]:
    """Return the site's entries that this override took away for good."""
    kept = {*override.after, *final, *map(class_name, final)}
    if any(entry.startswith(NOVA_PACKAGE) for entry in final):
        kept.add(STOCK_WEIGHERS)  # beside single weighers of Nova's, it would count them twice
    return [
        entry
        for entry in override.before
        if not (entry in kept or is_ours(entry))
        and not (STOCK_WEIGHERS in final and entry.startswith(NOVA_PACKAGE))
    ]


def is_accidental(override: Override) -> bool:
    """A line with our entry was written to add that. Any other is the site's own choice."""
    return any(map(is_ours, override.after))


def _theirs(entries: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(entry for entry in entries if entry and not is_ours(entry)))


def _restored(final: Sequence[str], overrides: Sequence[Override]) -> list[str]:
    lost = [name for each in overrides if is_accidental(each) for name in dropped(each, final)]
    return _theirs([*final, *lost])


def for_site(
    nova: cfg.ConfigOpts,
    filter_overrides: Sequence[Override],
    weigher_overrides: Sequence[Override],
) -> Lines:
    options = nova.filter_scheduler
    enabled = _restored(options.enabled_filters, filter_overrides)
    available = _theirs(
        [
            *(path.strip() for line in options.available_filters for path in line.split(",")),
            *(name for name in enabled if "." in name and not name.startswith("nova.")),
        ]
    )
    if STOCK_FILTERS not in available:
        available.insert(0, STOCK_FILTERS)  # first, so that a site's filter of the same name wins
    weighers = _restored(options.weight_classes, weigher_overrides) or [STOCK_WEIGHERS]
    if STOCK_WEIGHERS not in weighers:
        weighers = _theirs([*weighers, *SOFT_AFFINITY])
    return Lines(
        [*available, OUR_FILTERS[0]],
        [FILTER, *_theirs(map(class_name, enabled))],
        [*weighers, OUR_WEIGHERS[0]],
    )
