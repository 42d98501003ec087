"""kdqn-api: the process that serves the API."""

import logging
import os
import signal
import sys

import waitress
from keystoneauth1.exceptions import AuthPluginException
from keystonemiddleware import auth_token
from oslo_config import cfg
from oslo_log import log
from oslo_service import systemd

from kdqn_daemon import conf as options
from kdqn_daemon.api import app, lanes, routes
from kdqn_daemon.errors import KdqnError

LOG = log.getLogger(__name__)
NICENESS = 15  # on a busy controller, ranking comes first
THREADS = len(routes.Lane) * lanes.MOST_WAITING + 4
IDLE_SECONDS = 30


def _serve(argv: list[str]) -> None:
    conf = options.parse(contents := options.read(argv))
    if not any(section == "keystone_authtoken" for section, _ in contents.values):
        raise KdqnError("The API is off until [keystone_authtoken] is configured")
    try:
        log.setup(conf, "kdqn")
    except (OSError, ValueError, log.LogConfigError) as error:
        raise KdqnError(f"Cannot set up logging: {error}") from error
    logging.getLogger("alembic").setLevel(logging.WARNING)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it would log a whole flood
    by_lane = {lane: lanes.Lane(contents, conf.api.work_seconds) for lane in routes.Lane}
    try:
        api = app.Api(conf, by_lane).app
        # oslo.policy would go on with the defaults, which may allow more.
        if ("oslo_policy", "policy_file") in contents.values and not conf.find_file(
            file := conf.oslo_policy.policy_file
        ):
            raise KdqnError(f"[oslo_policy] policy_file: there is no {file}")
    except ValueError as error:
        raise KdqnError(f"Cannot read the policy file: {error}") from error
    try:
        guarded = auth_token.AuthProtocol(api, {"oslo_config_config": conf})
    except (AuthPluginException, cfg.Error, ValueError) as error:
        raise KdqnError(f"[keystone_authtoken]: {error}") from error
    os.nice(NICENESS)  # before there are threads, since each has a priority of its own
    address, port = conf.api.address, conf.api.port
    try:
        server = waitress.create_server(
            guarded,
            host=address,
            port=port,
            threads=THREADS,
            max_request_body_size=app.MAX_BODY_BYTES,
            max_request_header_size=2**16,
            channel_timeout=IDLE_SECONDS,
            ident="kdqn-api",
        )
    except (OSError, ValueError) as error:
        raise KdqnError(f"Cannot listen on {address} port {port}: {error}") from error
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    LOG.info("Serving the API on %s port %s", address, port)
    systemd.notify_once()
    server.run()


def main(argv: list[str]) -> int:
    os.umask(0o077)
    try:
        _serve(argv)
    except KdqnError as error:
        print(f"kdqn-api: {error}", file=sys.stderr)
        return 1
    return 0
