"""What the tests on in-process Nova share: a real daemon, and our lines of nova.conf."""

import sys
import warnings
from unittest import mock

import sqlalchemy
from oslo_config import cfg

from nova_kdqn import advice, client
from tools import daemon_process

NOVA_CONF = "etc/nova/nova-kdqn.conf"


class WithDaemon:
    """Goes before one of Nova's test classes."""

    daemon_options = "strategy = energy"
    site_filters = ()
    ranks_first = True

    def _clear_attrs(self):
        """Nova's own would remove what pytest needs."""

    def setUp(self):
        self.daemon = self.enterContext(daemon_process.running(self.daemon_options))
        self.enterContext(mock.patch.object(advice, "BREAKER", client.Breaker()))
        cfg.ConfigParser(NOVA_CONF, lines := {}).parse()
        options = lines["filter_scheduler"]
        enabled = [*options["enabled_filters"][0].split(","), *self.site_filters]
        if not self.ranks_first:
            enabled.append(enabled.pop(0))
        self.flags(
            group="filter_scheduler",
            available_filters=options["available_filters"],
            enabled_filters=enabled,
            weight_classes=options["weight_classes"][0].split(","),
        )
        self.flags(group="kdqn", socket_path=self.daemon.socket_path, timeout_ms=60_000)
        self.flags(group="wsgi", api_paste_config=f"{sys.prefix}/etc/nova/api-paste.ini")
        # Nova's database fixtures take two locks in either order, so two threads can deadlock.
        # With no heartbeats, and each cast and spawn awaited, only one thread works at a time.
        self.flags(report_interval=0, service_down_time=3600)
        super().setUp()
        self.flags(rpc_response_timeout=600)
        # Nova's tests make errors of these, and its rebuild meets one in SQLAlchemy 2.1.
        warnings.filterwarnings("ignore", category=sqlalchemy.exc.SADeprecationWarning)
        self.flags(group="quota", driver="nova.quota.NoopQuotaDriver")
