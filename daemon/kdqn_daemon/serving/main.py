"""kdqn-daemon: the serving process."""

import asyncio
import gc
import os
import signal
import sys

from oslo_config import cfg
from oslo_log import log

from kdqn_daemon import conf as options
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer, Settings
from kdqn_daemon.serving import control, server, upkeep
from kdqn_daemon.serving.commands import Commands

LOG = log.getLogger(__name__)


def _configure(argv: list[str]) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    return options.load(argv, conf)


def _own_goal(conf: cfg.ConfigOpts) -> goals.Goal | None:
    try:
        return goals.parse(conf.placement.goal) if conf.placement.goal else None
    except KdqnError as error:
        raise KdqnError(f"Wrong option [placement] goal: {error}") from error


def _reload(placer: Placer, argv: list[str]) -> None:
    """Parse afresh, so that a wrong edit leaves every setting as it was."""
    try:
        conf = _configure(argv)
        placer.ranker.feedback.fixed = _own_goal(conf)
    except KdqnError as error:
        LOG.error("Keeping the earlier settings. %s", error)
        return
    placer.settings.mode, placer.settings.strategy = conf.mode, conf.strategy
    LOG.info("Reloaded: mode %s, strategy %s", conf.mode, conf.strategy)


def _make_placer(conf: cfg.ConfigOpts) -> Placer:
    settings = Settings(
        mode=conf.mode,
        strategy=conf.strategy,
        pending_seconds=conf.placement.pending_seconds,
        failure_penalty_seconds=conf.placement.failure_penalty_seconds,
        search_width=conf.placement.search_width,
    )
    placer = Placer(Model.load(conf.placement.model_path), settings)
    placer.ranker.feedback.fixed = _own_goal(conf)
    return placer


async def _serve(conf: cfg.ConfigOpts, placer: Placer, argv: list[str]) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, _reload, placer, argv)
    with (
        server.listening(conf.socket_path, 0o660, conf.socket_group) as ranking_socket,
        server.listening(control.admin_path(conf.socket_path), 0o600) as admin_socket,
    ):
        servers: list[server.RankingServer | asyncio.Server] = [
            await server.RankingServer(placer).start(ranking_socket),
            await server.start_admin(Commands(placer), admin_socket),
        ]
        work = [upkeep.keep_clusters(placer), upkeep.keep_load(placer), upkeep.keep_worker(argv)]
        tasks = [asyncio.create_task(job) for job in work]
        LOG.info("Serving on %s: mode %s, strategy %s", conf.socket_path, conf.mode, conf.strategy)
        await stopping.wait()
        for each in servers:
            each.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    LOG.info("Stopped")


def main(argv: list[str]) -> int:
    try:
        conf = _configure(argv)
        placer = _make_placer(conf)
        try:
            os.makedirs(conf.state_path, mode=0o750, exist_ok=True)
        except OSError as error:
            raise KdqnError(f"state_path: cannot make {conf.state_path}: {error}") from error
        try:
            log.setup(conf, "kdqn")
        except (OSError, ValueError, log.LogConfigError) as error:
            raise KdqnError(f"Cannot set up logging: {error}") from error
        gc.freeze()  # a full collection would otherwise walk every module during a request
        asyncio.run(_serve(conf, placer, argv))
    except KdqnError as error:
        print(f"kdqn-daemon: {error}", file=sys.stderr)
        return 1
    return 0
