"""python -m tools.cloud up | down | restart SERVICE... | run COMMAND..."""

import argparse
import signal
import subprocess
import sys
import time
import warnings

from tools.cloud import bootstrap, layout, processes, services

USAGE = f"""
The cloud is up. Its logs are in {layout.LOGS}. To use it:

    . {layout.BIN}/activate
    export OS_CLIENT_CONFIG_FILE={layout.ETC}/clouds.yaml OS_CLOUD={layout.CLOUD_NAME}
    export KDQN_CONFIG_FILE={layout.ETC}/kdqn.conf
    openstack server create --flavor small --image {layout.IMAGE} --no-network --wait first
    kdqn explain "$(openstack server show first -f value -c id)"

To stop it: make cloud-down"""


def is_up() -> bool:
    return layout.READY.exists() and bool(processes.find("mariadb"))


def up() -> None:
    bootstrap.down()
    if taken := [port for port in layout.PORTS.values() if processes.listens(port)]:
        raise processes.CloudFailure(f"Port {taken[0]} is in use, perhaps by another copy's cloud")
    began = time.monotonic()
    try:
        bootstrap.up(lambda step: print(f"{time.monotonic() - began:4.0f} s  {step}", flush=True))
    except BaseException:
        bootstrap.down()
        raise


def run(command: list[str]) -> int:
    """A cloud that was already up is left up."""
    if is_up():
        return subprocess.call(command)
    up()
    try:
        return subprocess.call(command)
    finally:
        bootstrap.down()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.cloud")
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("up", help="start a new, empty cloud, unless one is up")
    actions.add_parser("down", help="stop it; its logs stay")
    restart = actions.add_parser("restart", help="restart some of its services")
    restart.add_argument("names", nargs="+", choices=services.SERVICES)
    within = actions.add_parser("run", help="start it, run a command, and stop it")
    within.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="openstack")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the clean-up runs
    if args.action == "run":
        return run(args.command)
    if args.action == "down":
        bootstrap.down()
    elif args.action == "restart":
        services.stop(*args.names)
        services.start(*args.names)
    else:
        if not is_up():
            up()
        print(USAGE)
    return 0


try:
    sys.exit(main())
except processes.CloudFailure as failure:
    sys.exit(str(failure))
