"""Options for what the daemon learns about the cloud, and for what it publishes there."""

from oslo_config import cfg, types


def _by_host(name: str, meaning: str) -> cfg.Opt:
    return cfg.Opt(
        name,
        type=types.Dict(types.Float(min=0, max=1e9)),
        default={},
        help=f"{meaning}, as PATTERN:NUMBER pairs such as gpu-*:400,*:150. The first pattern that "
        f"matches a host's name wins. Aggregate metadata kdqn:{name} overrides it.",
    )


OPTIONS = {
    "notifications": [
        cfg.MultiStrOpt(
            "transport_url",
            default=[],
            secret=True,
            help="Broker to which Nova sends versioned notifications; repeat it for each cell "
            "that has its own. Without it, outcomes come from polling alone.",
        ),
        cfg.StrOpt("exchange", default="nova", help="Nova's control_exchange."),
        cfg.StrOpt(
            "topic",
            default="versioned_notifications",
            help="One of Nova's versioned_notifications_topics.",
        ),
        cfg.StrOpt(
            "pool",
            default="kdqn",
            help="Name of the queue. Daemons that share it must share a database too. If it is "
            "empty, the daemon drains Nova's own queues, which nothing else may then read.",
        ),
    ],
    "hosts": [
        _by_host("idle_watts", "Power that an idle host draws"),
        _by_host("peak_watts", "Power that a fully busy host draws"),
        _by_host("price_per_hour", "What a host in use costs"),
        cfg.StrOpt(
            "load_query",
            default='1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m]))',
            help="PromQL for each host's busy share of its cores, from 0 to 1, asked of "
            "[prometheus] url. Empty turns it off. Write a dollar sign twice.",
        ),
        cfg.StrOpt(
            "load_label",
            default="instance",
            help="Label of load_query that holds the host's name or address.",
        ),
        cfg.FloatOpt("load_interval", default=60, min=0.5, help="Seconds between those queries."),
    ],
    "aggregates": [
        cfg.BoolOpt(
            "publish", default=False, help="Keep a Nova host aggregate for each cluster of hosts."
        ),
        cfg.StrOpt(
            "prefix",
            default="kdqn-",
            regex=r"^[\w.-]{1,100}$",
            help="Start of those aggregates' names.",
        ),
    ],
}
