"""Arguments that planning and running a workflow share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kdqn_daemon.workflows.nodes import Node
    from kdqn_daemon.workflows.runtimes import Runtimes


def add_shared(parser: argparse.ArgumentParser, *, nodes_required: bool) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=nodes_required).add_argument
    source("--nodes", metavar="FILE", help="CSV: node,cores[,speed][,bandwidth]")
    source("--tag", help="use the running Nova servers that have this tag")
    source("--stack", help="use the running servers of this Heat stack")
    add("--os-cloud", metavar="NAME", help="an entry of clouds.yaml (default: $OS_CLOUD)")
    add("--runtimes", metavar="FILE", help="CSV: task,runtime, by a task's id or its program")
    add("--model", metavar="FILE", help="from kdqn workflow train (default: the shipped one)")


def runtimes(args: argparse.Namespace) -> "Runtimes":
    from kdqn_daemon.workflows.runtimes import read_runtimes

    return read_runtimes(args.runtimes) if args.runtimes else {}


def nodes(args: argparse.Namespace, bandwidth: float) -> list["Node"]:
    """The list is empty if no flag names any."""
    from kdqn_daemon.workflows.nodes import read_nodes

    if args.nodes is not None:
        return read_nodes(args.nodes, bandwidth)
    if args.tag is None and args.stack is None:
        return []

    from kdqn_daemon.cloud import connection
    from kdqn_daemon.cloud import workflow_nodes as servers

    cloud = connection.from_clouds_yaml(args.os_cloud)
    if args.tag is not None:
        return servers.by_tag(cloud, args.tag, bandwidth)
    return servers.by_stack(cloud, args.stack, bandwidth)
