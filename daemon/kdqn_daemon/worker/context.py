"""What the worker hands to each of its jobs."""

import collections
import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from openstack.connection import Connection
from oslo_config import cfg
from oslo_log import log
from prometheus_client import Metric

from kdqn_daemon import conf as options
from kdqn_daemon.cloud import connection
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.serving import control
from kdqn_daemon.store.database import Database
from kdqn_daemon.worker.collecting import Collection
from kdqn_daemon.worker.leadership import Leadership

QUIET_LIBRARIES = ["alembic=WARN", "oslo_db=ERROR", "tooz=WARN"]

P = ParamSpec("P")
T = TypeVar("T")


class Context:
    def __init__(self, conf: cfg.ConfigOpts, argv: list[str] | None = None) -> None:
        self.conf = conf
        self.argv = argv or []  # gives a child process the same configuration
        self.database = Database(conf, migrate=True)
        self.leadership = Leadership(conf, self.database)
        self.collection = Collection(self)  # only the leader's jobs ask it
        self.stopping = threading.Event()
        self.notes: dict[str, str] = {}  # by job, for kdqn status
        self.healthy: dict[str, bool] = {}  # by job: did its last run succeed?
        self.outcomes = collections.Counter(notification=0, poll=0)  # by which told of them first
        self.hosts: list[Host] = []  # as last given to the serving process
        self.hosts_known = threading.Event()
        self.zone_metrics: list[Metric] = []  # from the headroom job, for a scrape

    @functools.cached_property
    def cloud(self) -> Connection:
        """Raises CloudError if no cloud is configured."""
        return connection.from_config(self.conf)

    def node_of(self, name: str | None) -> str | None:
        """Return the hypervisor's name, given that or the name of its compute service."""
        nodes = [host.name for host in self.hosts if host.service == name]
        return nodes[0] if len(nodes) == 1 else name

    def daemon(
        self,
        command: Callable[Concatenate[Any, P], Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a method of Commands in this controller's serving process."""
        return control.ask(self.conf.socket_path, command, *args, **kwargs)


def read_config(argv: list[str]) -> cfg.ConfigOpts:
    """Read the daemon's arguments, which may include those of oslo.log."""
    log.set_defaults(default_log_levels=[*log.get_default_log_levels(), *QUIET_LIBRARIES])
    return options.load(argv, search=False)  # the daemon has read the usual places for us


def from_command_line(argv: list[str]) -> Context:
    """Also starts logging, to where the serving process logs."""
    conf = read_config(argv)
    log.setup(conf, "kdqn")
    return Context(conf, argv)
