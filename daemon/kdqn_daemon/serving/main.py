"""kdqn-daemon: the serving process."""

import asyncio
import gc
import importlib
import os
import signal
import sys

from oslo_config import cfg
from oslo_log import log
from oslo_service import systemd

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement.cluster_memory import ClusterMemory
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer, Settings
from kdqn_daemon.serving import admin_server, control, sockets, upkeep
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.configuration import Configuration
from kdqn_daemon.serving.fixed_goal import FixedGoal
from kdqn_daemon.serving.ranking_server import RankingServer
from kdqn_daemon.serving.supervisor import Supervisor

LOG = log.getLogger(__name__)


def _make_placer(conf: cfg.ConfigOpts) -> Placer:
    settings = Settings(
        pending_seconds=conf.placement.pending_seconds,
        failure_penalty_seconds=conf.placement.failure_penalty_seconds,
        search_width=conf.placement.search_width,
        max_concurrent_builds=conf.placement.max_concurrent_builds,
    )
    # Its first import may take ten seconds to compile, which no request should wait for.
    importlib.import_module("kdqn_daemon.placement.compiled")
    return Placer(Model.load(conf.placement.model_path), settings)


async def _serve(configuration: Configuration, placer: Placer) -> None:
    conf, loop, stopping = configuration.conf, asyncio.get_running_loop(), asyncio.Event()
    fixed_goal, supervisor = FixedGoal(placer.lifecycle.feedback, conf.state_path), Supervisor()

    def apply(verb: str) -> None:
        placer.settings.mode, placer.settings.strategy = configuration.mode, configuration.strategy
        fixed_goal.configure(configuration.goal)
        for problem in configuration.problems:
            LOG.warning("%s", problem)
        LOG.info("%s: mode %s, strategy %s", verb, configuration.mode, configuration.strategy)

    def reload() -> None:
        configuration.reload()
        apply("After the reload")

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, reload)
    with (
        sockets.listening(conf.socket_path, 0o660, conf.socket_group) as ranking_socket,
        sockets.listening(control.admin_path(conf.socket_path), 0o600) as admin_socket,
    ):
        apply(f"Serving on {conf.socket_path}")
        commands = Commands(placer, fixed_goal, supervisor, lambda: configuration.problems)
        servers: list[RankingServer | asyncio.Server] = [
            await RankingServer(placer).start(ranking_socket),
            await admin_server.start(commands, admin_socket),
        ]
        systemd.notify_once()
        work = [
            upkeep.keep_clusters(placer, ClusterMemory(conf.state_path, conf.aggregates.prefix)),
            upkeep.keep_load(placer),
            supervisor.run(configuration.child_argv),
        ]
        tasks = [asyncio.create_task(job) for job in work]
        await stopping.wait()
        for each in servers:
            each.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    LOG.info("Stopped")


def main(argv: list[str]) -> int:
    os.umask(0o077)  # the database and the logs name tenants' servers; the worker inherits it
    try:
        configuration = Configuration(argv)
        conf = configuration.conf
        placer = _make_placer(conf)
        try:
            os.makedirs(conf.state_path, exist_ok=True)
        except OSError as error:
            raise KdqnError(f"state_path: cannot make {conf.state_path}: {error}") from error
        try:
            log.setup(conf, "kdqn")
        except (OSError, ValueError, log.LogConfigError) as error:
            raise KdqnError(f"Cannot set up logging: {error}") from error
        gc.freeze()  # a full collection would otherwise walk every module during a request
        asyncio.run(_serve(configuration, placer))
    except KdqnError as error:
        print(f"kdqn-daemon: {error}", file=sys.stderr)
        return 1
    return 0
