"""Options for applications across sites."""

from oslo_config import cfg

from kdqn_daemon.apps import strategies

OPTIONS = {
    "applications": [
        cfg.StrOpt(
            "default_strategy",
            default=strategies.EVEN_MIX,
            choices=[strategies.EVEN_MIX, *strategies.NAMES, "random"],
            help="Strategy of an application that names none and matches no other. auto is an "
            "even mix of the four.",
        ),
        cfg.FloatOpt(
            "history_days",
            default=1,
            min=0,
            help="Days for which a person's choice of strategy guides later applications.",
        ),
        cfg.BoolOpt(
            "share_history",
            default=False,
            help="Let projects learn from each other's choices. A plan then names applications "
            "of other projects.",
        ),
        cfg.FloatOpt(
            "routing_interval",
            default=30,
            min=0.5,
            help="Seconds between computing each application's shares of requests.",
        ),
        cfg.StrOpt(
            "routes_file",
            default="$state_path/routes.json",
            help="File in which the daemon keeps the current shares, as JSON.",
        ),
        cfg.StrOpt(
            "haproxy_socket",
            help="Runtime socket of this controller's HAProxy, at level admin. If set, the shares "
            "become the weights of the servers in each application's backend.",
        ),
    ],
}
