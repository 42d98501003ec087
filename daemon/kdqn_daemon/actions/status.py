"""What the serving process says of itself."""

from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import DaemonStatus, NamedCluster


def status(caller: Caller) -> DaemonStatus:
    """Show the mode, goal, model and counters of this controller's daemon."""
    return caller.source.daemon(Commands.status)


def clusters(caller: Caller) -> list[NamedCluster]:
    """List the clusters of hosts, with each one's mean capacity."""
    return caller.source.daemon(Commands.clusters)
