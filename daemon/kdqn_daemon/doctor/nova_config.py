"""Reading nova.conf as Nova does, without Nova. A test holds these defaults equal to Nova's."""

from collections.abc import Sequence
from pathlib import Path

from oslo_config import cfg

from kdqn_daemon import conf
from nova_kdqn import conf as plugin

STOCK_FILTERS = "nova.scheduler.filters.all_filters"
STOCK_WEIGHERS = "nova.scheduler.weights.all_weighers"
# The weighers that the daemon's ranking is meant to outvote.
RIVAL_MULTIPLIERS = {
    "ram_weight_multiplier": 1.0,
    "cpu_weight_multiplier": 1.0,
    "disk_weight_multiplier": 1.0,
    "io_ops_weight_multiplier": -1.0,
    "pci_weight_multiplier": 1.0,
    "hypervisor_version_weight_multiplier": 1.0,
    "num_instances_weight_multiplier": 0.0,
    "image_props_weight_multiplier": 0.0,
}
# And those to which it is meant to yield.
SENIOR_MULTIPLIERS = {
    "build_failure_weight_multiplier": 1e6,
    "cross_cell_move_weight_multiplier": 1e6,
}
OPTIONS: dict[str, list[cfg.Opt]] = {
    "DEFAULT": [cfg.StrOpt("control_exchange", default="nova")],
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
        *(
            cfg.FloatOpt(name, default=default)
            for name, default in (RIVAL_MULTIPLIERS | SENIOR_MULTIPLIERS).items()
        ),
    ],
    "metrics": [
        cfg.FloatOpt("weight_multiplier", default=1.0),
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


def load(paths: Sequence[Path]) -> cfg.ConfigOpts:
    """Each path is a file, or a directory of *.conf files. Later ones win. Raises KdqnError."""
    argv = [f"--config-{'dir' if path.is_dir() else 'file'}={path}" for path in paths]
    return conf.parse(argv, list(OPTIONS.items()), cfg.ConfigOpts(), "nova")
