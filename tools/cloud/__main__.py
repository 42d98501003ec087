"""python -m tools.cloud up | down | restart SERVICE... | run COMMAND..."""

import argparse
import os
import signal
import subprocess
import sys
import warnings

from tools.cloud import bootstrap, layout, network, processes, services

USAGE = f"""
The cloud is up, in a network namespace of its own. Its logs are in {layout.LOGS}.
To get a shell in it, and boot a server:

    {layout.BIN}/python -m tools.cloud run bash
    openstack server create --flavor small --image {layout.IMAGE} --no-network --wait first
    kdqn explain "$(openstack server show first -f value -c id)"

To stop it: make cloud-down"""


def is_up() -> bool:
    return layout.READY.exists() and all(map(processes.find, [network.NAME, "mariadb"]))


def call(*command: str) -> int:
    """Run a command in the cloud's network, with openstack and kdqn set up for this cloud."""
    environment = processes.inherited_environment() | {
        "PATH": f"{layout.BIN}:{os.environ['PATH']}",
        "OS_CLIENT_CONFIG_FILE": str(layout.ETC / "clouds.yaml"),
        "OS_CLOUD": layout.CLOUD_NAME,
        "KDQN_CONFIG_FILE": str(layout.ETC / "kdqn.conf"),
    }
    return subprocess.call(network.inside(*command), env=environment)


def up() -> None:
    bootstrap.down()
    try:
        bootstrap.make_directories()
        network.create()
        if call(sys.executable, "-m", "tools.cloud.bootstrap"):
            raise processes.CloudFailure("The cloud did not start.")
    except BaseException:
        bootstrap.down()
        raise


def run(command: list[str]) -> int:
    """A cloud that was already up is left up."""
    if is_up():
        return call(*command)
    up()
    try:
        return call(*command)
    finally:
        bootstrap.down()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.cloud")
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("up", help="start a new, empty cloud, unless one is up")
    actions.add_parser("down", help="stop it; its logs stay")
    restart = actions.add_parser("restart", help="restart some of its services")
    restart.add_argument("names", nargs="+", choices=services.SERVICES)
    within = actions.add_parser("run", help="run a command in it, starting it for that if need be")
    within.add_argument("program")
    within.add_argument("words", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="openstack")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the clean-up runs
    if args.action == "run":
        return run([args.program, *args.words])
    if args.action == "down":
        bootstrap.down()
    elif args.action == "up":
        if not is_up():
            up()
        print(USAGE)
    elif not network.is_inside():
        return call(sys.executable, "-m", "tools.cloud", *sys.argv[1:])
    else:
        services.stop(*args.names)
        services.start(*args.names)
    return 0


try:
    sys.exit(main())
except processes.CloudFailure as failure:
    sys.exit(str(failure))
