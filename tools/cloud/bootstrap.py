"""From an empty directory to a cloud that boots servers."""

import shutil
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pymysql

from tools.cloud import config, contents, layout, processes, services
from tools.cloud.layout import BIN, ETC, PASSWORD

DATABASES = {
    "mariadb": ["keystone", "glance", "placement", "heat", "nova", "nova_api", "nova_cell0"],
    "kdqn-mariadb": ["kdqn"],
}


def _together(*steps: Callable[[], None]) -> None:
    with ThreadPoolExecutor(len(steps)) as pool:
        for future in [pool.submit(step) for step in steps]:
            future.result()


def _mariadb(name: str) -> None:
    (layout.DATA / f"{name}-tmp").mkdir()
    install = ["mariadb-install-db", *services.mariadb_arguments(name), "--skip-test-db"]
    processes.run(name, *install)
    services.start(name)
    while not processes.listens(socket := f"{layout.ROOT / name}.sock"):
        time.sleep(0.1)
    with pymysql.connect(unix_socket=socket) as connection, connection.cursor() as cursor:
        cursor.execute("GRANT ALL ON *.* TO openstack@'127.0.0.1' IDENTIFIED BY %s", [PASSWORD])
        for database in DATABASES[name]:
            cursor.execute(f"CREATE DATABASE {database} CHARACTER SET utf8")


def _manage(service: str, file: str, *words: str) -> None:
    processes.run(
        f"{service}-manage", BIN / f"{service}-manage", f"--config-file={ETC / file}", *words
    )


nova_manage = partial(_manage, "nova", "nova.conf")


def _keystone() -> None:
    manage = partial(_manage, "keystone", "keystone.conf")
    manage("db_sync")
    contents.write_keystone_keys()
    endpoints = [
        f"--bootstrap-{kind}-url={layout.url('keystone')}/v3" for kind in contents.INTERFACES
    ]
    manage(
        "bootstrap",
        f"--bootstrap-password={PASSWORD}",
        "--bootstrap-region-id=RegionOne",
        *endpoints,
    )
    services.start("keystone")
    contents.fill_keystone()


def _nova_databases() -> None:
    nova_manage("api_db", "sync")
    nova_manage("cell_v2", "map_cell0")
    nova_manage("cell_v2", "create_cell", "--name=cell1")
    nova_manage("db", "sync")


def _other_databases() -> None:
    _manage("placement", "placement.conf", "db", "sync")
    _manage("glance", "glance-api.conf", "db", "sync")
    _manage("heat", "heat.conf", "db_sync")


def make_directories() -> None:
    if any(layout.ROOT.glob("*")) and not layout.PIDS.is_dir():
        raise processes.CloudFailure(f"{layout.ROOT} holds something other than an earlier cloud")
    shutil.rmtree(layout.ROOT, ignore_errors=True)
    layout.ROOT.mkdir(mode=0o700, parents=True)
    for directory in (
        ETC,
        layout.LOGS,
        layout.PIDS,
        layout.DATA,
        layout.TARGETS,
        layout.BROKEN,
        layout.MIGRATIONS,
        layout.OFF,
        layout.FAULTS,
        layout.NEUTRON,
    ):
        directory.mkdir()


def up() -> None:
    """Call it inside the cloud's network."""
    began = time.monotonic()

    def say(step: str) -> None:
        print(f"{time.monotonic() - began:4.0f} s  {step}", flush=True)

    config.write_all()
    say("MariaDB")
    _together(partial(_mariadb, "mariadb"), partial(_mariadb, "kdqn-mariadb"))
    say("RabbitMQ, Keystone and the tables")
    services.start("epmd")
    brokers = partial(services.start, "rabbitmq", "notification-rabbitmq")
    _together(_keystone, _nova_databases, _other_databases, brokers)
    say("Placement, Glance, Nova, Heat and Prometheus")
    services.start("placement", "neutron", "prometheus", "bmc")
    services.start("nova-conductor", "nova-scheduler", "nova-api", "glance")
    services.start("nova-compute", "heat-engine", "heat-api")
    say("hosts, zones, flavors and an image")
    contents.await_hosts(layout.HOSTS)
    nova_manage("cell_v2", "discover_hosts")
    contents.fill_nova()
    say("kdqn-daemon and its API")
    services.start("kdqn", "kdqn-api")
    layout.READY.touch()


def down() -> None:
    layout.READY.unlink(missing_ok=True)
    for name in processes.running():
        processes.stop(name)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="openstack")
    try:
        up()
    except processes.CloudFailure as failure:
        sys.exit(str(failure))
