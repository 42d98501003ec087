"""Options of sleeping hosts."""

from oslo_config import cfg

from kdqn_daemon.power.limits import Limits

USUAL = Limits()

OPTIONS = {
    "power": [
        cfg.StrOpt(
            "mode",
            default="off",
            choices=[
                ("off", "The daemon touches no host's power. Run kdqn power wake --all first."),
                ("record", "The leader records what it would put to sleep, and only wakes hosts."),
                ("sleep", "The leader puts hosts to sleep, unless [DEFAULT] mode is shadow."),
            ],
            help="Whether the daemon powers empty hosts off.",
        ),
        cfg.StrOpt(
            "bmc_file",
            sample_default="/etc/kdqn/bmcs.yaml",
            help="YAML file of the hosts that may sleep, and their BMCs. List no host that also "
            "runs Ceph or a controller. Only its owner and its group may be able to read it.",
        ),
        cfg.FloatOpt(
            "rejected_percent",
            default=USUAL.rejected_percent,
            min=0,
            max=100,
            help="The share of requested vCPUs that may find no host because hosts sleep. It is "
            "an aim: a burst larger than any of the last four weeks can exceed it. With 100, "
            "no room is kept for bursts, and hosts wake only as spares or after a rejection.",
        ),
        cfg.IntOpt(
            "spare_hosts",
            default=USUAL.spare_hosts,
            min=0,
            help="Empty hosts that stay awake in each zone, for failover. Clusters with devices or "
            "dedicated CPUs have as many of their own.",
        ),
        cfg.FloatOpt(
            "wake_seconds",
            default=USUAL.wake_seconds,
            min=1,
            max=7200,
            help="How long a host needs from power-on until it takes servers. After twice that it "
            "has failed. One that has not shut down in this time is enabled again.",
        ),
        cfg.FloatOpt(
            "hold_minutes",
            default=USUAL.hold_seconds / 60,
            min=0,
            max=24 * 60,
            help="How long room stays awake after its servers have left, and a host after it woke.",
        ),
        cfg.IntOpt(
            "cycles_per_day",
            default=USUAL.cycles_per_day,
            min=1,
            help="A host that has come back so often in 24 hours is not put to sleep.",
        ),
        cfg.FloatOpt(
            "least_history_hours",
            default=USUAL.least_history_seconds / 3600,
            min=0,
            max=6 * 24,
            help="Nothing sleeps until Nova shows the requests of this many hours.",
        ),
        cfg.FloatOpt(
            "interval",
            default=60,
            min=0.5,
            help="Seconds between plans. A rejection brings the next one forward.",
        ),
        cfg.FloatOpt(
            "settle_seconds",
            default=60,
            min=1,
            help="Time between disabling a host and checking that it is empty. Keep it above the "
            "longest that nova-scheduler takes for a request.",
        ),
        cfg.FloatOpt("bmc_timeout", default=15, min=0.1, help="Seconds for a BMC to answer."),
    ],
}


def limits(conf: cfg.ConfigOpts) -> Limits:
    options = conf.power
    return Limits(
        options.rejected_percent,
        options.wake_seconds,
        options.spare_hosts,
        options.cycles_per_day,
        options.hold_minutes * 60,
        options.least_history_hours * 3600,
    )
