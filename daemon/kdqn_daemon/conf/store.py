"""Options of the database and of the election."""

from oslo_config import cfg

OPTIONS = {
    "database": [
        cfg.StrOpt(
            "connection",
            secret=True,
            help="SQLAlchemy URL, such as mysql+pymysql://kdqn:PASSWORD@HOST/kdqn. In the "
            "password, write @ as %40 and % as %25. Daemons on several controllers must share "
            "one database. By default, the SQLite file kdqn.db under state_path.",
        ),
        cfg.IntOpt(
            "connection_recycle_time",
            default=3600,
            min=1,
            help="Seconds after which an idle connection is replaced. Keep it below the timeout "
            "of any proxy in front of the database.",
        ),
        cfg.FloatOpt(
            "retention_days",
            default=30,
            min=0.001,
            help="Days for which decisions, events and deleted servers are kept.",
        ),
        cfg.FloatOpt(
            "audit_days", default=365, min=1, help="Days for which the audit trail is kept."
        ),
        cfg.IntOpt(
            "max_decisions",
            default=100_000,
            min=1,
            help="Most decision records kept, however recent. A record takes about 3 KB.",
        ),
    ],
    "coordination": [
        cfg.StrOpt(
            "backend_url",
            secret=True,
            help="tooz URL through which the daemons elect the one that trains, publishes and "
            "scales. By default, a lock in the MariaDB server, or with SQLite a lock file.",
        ),
    ],
}
