"""Reading nova.conf as Nova does, without Nova. A test holds these defaults equal to Nova's."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oslo_config import cfg

from kdqn_daemon import conf
from kdqn_daemon.errors import KdqnError
from nova_kdqn import conf as plugin
from nova_kdqn import weigher_roles

STOCK_FILTERS = "nova.scheduler.filters.all_filters"
STOCK_WEIGHERS = "nova.scheduler.weights.all_weighers"
METRICS = weigher_roles.STOCK["MetricsWeigher"]  # its options have a section of their own
OPTIONS: dict[str, list[cfg.Opt]] = {
    "DEFAULT": [
        cfg.StrOpt("control_exchange", default="nova"),
        cfg.BoolOpt("debug", default=False),
    ],
    "filter_scheduler": [
        cfg.MultiStrOpt("available_filters", default=[STOCK_FILTERS]),
        cfg.ListOpt(
            "enabled_filters",
            default=[
                "ComputeFilter",
                "ComputeCapabilitiesFilter",
                "ImagePropertiesFilter",
                "ServerGroupAntiAffinityFilter",
                "ServerGroupAffinityFilter",
            ],
        ),
        cfg.ListOpt("weight_classes", default=[STOCK_WEIGHERS]),
        cfg.IntOpt("host_subset_size", default=1),
        cfg.BoolOpt("track_instance_changes", default=True),
        *(
            cfg.FloatOpt(weigher.option, default=weigher.default)
            for weigher in weigher_roles.STOCK.values()
            if weigher is not METRICS
        ),
    ],
    "metrics": [
        cfg.FloatOpt("weight_multiplier", default=METRICS.default),
        cfg.ListOpt("weight_setting", default=[]),
    ],
    "scheduler": [cfg.IntOpt("max_placement_results", default=1000)],
    "notifications": [
        cfg.StrOpt("notification_format", default="unversioned"),
        cfg.ListOpt("versioned_notifications_topics", default=["versioned_notifications"]),
    ],
    "oslo_messaging_notifications": [cfg.MultiStrOpt("driver", default=[])],
    plugin.GROUP: plugin.OPTIONS,
}


class Override(NamedTuple):
    """A line that sets a list again, and so replaces it."""

    file: Path
    before: list[str]
    after: list[str]


def files(paths: Sequence[Path]) -> list[Path]:
    """Each path is a file, or a directory of *.conf files."""
    return [
        file
        for path in map(Path.expanduser, paths)
        for file in (sorted(path.glob("[!.]*.conf")) if path.is_dir() else [path])
    ]


def load(files: Sequence[Path]) -> cfg.ConfigOpts:
    """Later files win. Raises KdqnError."""
    if not files:  # oslo.config would read its default files instead
        raise KdqnError("--nova-config names no file, and no directory that holds a *.conf file")
    argv = [f"--config-file={file}" for file in files]
    return conf.parse_plainly(argv, list(OPTIONS.items()), cfg.ConfigOpts(), "nova")


def notification_url(nova: cfg.ConfigOpts) -> str:
    """Empty if the files do not say, or build it from options that only Nova knows, as $my_ip."""
    for group in (None, "oslo_messaging_notifications"):
        nova.register_opt(cfg.StrOpt("transport_url", default="", secret=True), group)
    try:
        return nova.oslo_messaging_notifications.transport_url or nova.transport_url
    except cfg.Error:
        return ""


def overrides(files: Sequence[Path], option: str) -> list[Override]:
    """Return each replacement of a list in [filter_scheduler], within one file too."""
    settings = []
    for file in files:
        sections: dict[str, dict[str, list[str]]] = {}
        cfg.ConfigParser(str(file), sections).parse()
        for name, section in sections.items():
            if name.lower() == "filter_scheduler":
                settings += [(file, cfg.types.List()(text)) for text in section.get(option, [])]
    return [
        Override(file, before, after) for (_, before), (file, after) in itertools.pairwise(settings)
    ]


def multiplier(nova: cfg.ConfigOpts, weigher: weigher_roles.Stock) -> float:
    if weigher is METRICS:
        return nova.metrics.weight_multiplier
    return nova.filter_scheduler[weigher.option]
