"""The [kdqn] section of nova.conf."""

from oslo_config import cfg

from nova_kdqn import names

GROUP = "kdqn"
OPTIONS = [
    cfg.StrOpt(
        "socket_path",
        default=names.DEFAULT_SOCKET_PATH,
        help="The local kdqn-daemon's socket. Nova's account must be in the socket's group.",
    ),
    cfg.IntOpt(
        "timeout_ms",
        default=100,
        min=1,
        help="How long to wait for a ranking before Nova goes on with its own order.",
    ),
    cfg.FloatOpt(
        "retry_seconds",
        default=10,
        min=0,
        help="After a failure, how long a scheduler worker leaves the daemon alone.",
    ),
    cfg.IntOpt(
        "spare_hosts",
        default=24,
        min=1,
        help="Hosts that Nova's weighers see, beyond the winner and its alternates. Nova still "
        "gets all the other hosts, after those.",
    ),
    cfg.IntOpt(
        "weight_multiplier",
        default=10_000,
        min=0,
        help="Weight of the daemon's first host; each next one gets a hundredth less. The "
        "default outvotes the RAM, CPU and disk weighers, and yields to the build-failure and "
        "cross-cell weighers. Aggregates cannot override it.",
    ),
    cfg.ListOpt(
        "replaced_weighers",
        default=[],
        help="Class names of your own weighers that only pack or spread, and that the ranking "
        "should outvote. Any other weigher that is not Nova's keeps the last word.",
    ),
    cfg.BoolOpt(
        "allow_strategy_hint",
        default=False,
        help=f"Let tenants choose a strategy with the {names.STRATEGY_KEY} scheduler hint. The "
        "flavor extra spec is always honoured, and wins.",
    ),
    cfg.BoolOpt(
        "allow_app_hint",
        default=False,
        help=f"Let tenants name their application with the {names.APP_KEY} scheduler hint, and "
        "so take on its strategy.",
    ),
]

CONF = cfg.CONF
CONF.register_opts(OPTIONS, group=GROUP)


def check() -> None:
    """Raise for a wrong option now, at start-up, since a request would only fall back."""
    for option in OPTIONS:
        CONF[GROUP][option.dest]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]
