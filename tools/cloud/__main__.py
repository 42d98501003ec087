"""python -m tools.cloud up | down | restart SERVICE... | run COMMAND..."""

import argparse
import os
import signal
import subprocess
import sys
import warnings

from tools.cloud import bootstrap, layout, network, processes, real_hosts, services

USAGE = f"""
The cloud is up, in a network namespace of its own. Its logs are in {layout.LOGS}.
To get a shell in it, and boot a server:

    {layout.BIN}/python -m tools.cloud run bash
    openstack server create {{boot}} --no-network --wait first
    kdqn explain "$(openstack server show first -f value -c id)"

To stop it: make cloud-down"""
BOOT = f"--flavor small --image {layout.IMAGE}"
BOOT_A_GUEST = f"--flavor {layout.REAL_FLAVOR} --image idle --availability-zone {layout.REAL_ZONE}"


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


def add_real_hosts(*, shared_storage: bool) -> None:
    if not real_hosts.are_up():
        print("Adding the real hosts", flush=True)
        real_hosts.add(shared_storage=shared_storage)
    elif real_hosts.has_shared_storage() != shared_storage:
        raise processes.CloudFailure(
            "The real hosts are up with the other kind of storage. Run make cloud-down first."
        )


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
    start = actions.add_parser("up", help="start a new, empty cloud, unless one is up")
    start.add_argument(
        "--real-hosts",
        choices=["local", "shared"],
        help="add hosts that run guests, with this kind of storage",
    )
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
        return 0
    if args.action == "up" and not is_up():
        up()
    if not network.is_inside():
        return call(sys.executable, "-m", "tools.cloud", *sys.argv[1:])
    if args.action == "restart":
        services.stop(*args.names)
        services.start(*args.names)
        return 0
    if args.real_hosts:
        add_real_hosts(shared_storage=args.real_hosts == "shared")
    print(USAGE.format(boot=BOOT_A_GUEST if real_hosts.are_up() else BOOT))
    return 0


try:
    sys.exit(main())
except processes.CloudFailure as failure:
    sys.exit(str(failure))
