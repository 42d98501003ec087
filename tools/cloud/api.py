"""Serve a WSGI module on loopback: python -m tools.cloud.api MODULE PORT [ITS ARGUMENTS]."""

import importlib
import sys

from gunicorn.app import base

MODULE, PORT = sys.argv[1:3]


class Server(base.BaseApplication):
    def load_config(self) -> None:
        self.cfg.set("bind", f"127.0.0.1:{PORT}")
        self.cfg.set("threads", 8)
        self.cfg.set("timeout", 0)  # an import can be slow while the whole cloud starts
        # Long, or a client may send on a connection that is closing. None for Placement, since
        # the scheduler's forked workers would share the connection that their parent opened.
        self.cfg.set("keepalive", 0 if MODULE.startswith("placement") else 600)
        self.cfg.set("limit_request_line", 8190)  # Nova asks Neutron about 150 servers in one URL
        self.cfg.set("control_socket_disable", True)

    def load(self) -> object:
        return importlib.import_module(MODULE).application


del sys.argv[1:3]  # oslo.config parses the rest
Server().run()
