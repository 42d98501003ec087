"""Options of the serving process."""

from oslo_config import cfg

from nova_kdqn import names

OPTIONS = {
    "DEFAULT": [
        cfg.StrOpt(
            "socket_path",
            default=names.DEFAULT_SOCKET_PATH,
            help="Unix socket (mode 0660) on which Nova asks for rankings. The kdqn command "
            "uses a second socket, of mode 0600, at this path plus '.admin'.",
        ),
        cfg.StrOpt(
            "socket_group",
            help="Group that owns the socket; Nova's account must be in it. By default, the "
            "daemon's own group.",
        ),
        cfg.StrOpt(
            "state_path",
            default="/var/lib/kdqn",
            help="Directory for the database, models and locks.",
        ),
        cfg.StrOpt(
            "mode",
            default="active",
            choices=[
                ("active", "Nova follows the daemon's ranking."),
                ("shadow", "The daemon ranks and records; Nova decides as if it were absent."),
            ],
            mutable=True,
            help="Whether rankings take effect.",
        ),
        cfg.StrOpt(
            "strategy",
            default="auto",
            choices=names.STRATEGIES,
            mutable=True,
            help="Strategy for requests that name none.",
        ),
    ],
}
