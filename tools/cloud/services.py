"""The table of the cloud's services."""

import contextlib
import getpass
import http.client
import sys
from functools import partial

from kdqn_daemon.serving import control
from tools.cloud import layout, processes
from tools.cloud.layout import BIN, DATA, ETC, PORTS
from tools.cloud.processes import Service, listens

# The recommended lines come first, so that the cloud runs exactly what operators are told to.
NOVA_FILES = [layout.SOURCE / "etc/nova/nova-kdqn.conf", ETC / "nova.conf"]
NOVA_CONFIG = [f"--config-file={path}" for path in NOVA_FILES]
# Nothing here is worth a flush to disk.
MARIADB_OPTIONS = [
    "--innodb-flush-log-at-trx-commit=2",
    "--debug-no-sync",
    "--innodb-log-file-size=16M",
]


def mariadb_arguments(name: str) -> list[str]:
    place = ["--no-defaults", f"--datadir={DATA / name}", f"--user={getpass.getuser()}"]
    # A server that starts deletes the temporary tables that it finds, another's too.
    return [*place, f"--tmpdir={DATA / name}-tmp", *MARIADB_OPTIONS]


def _answers(port: int, path: str = "/") -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as client:
        try:
            client.request("GET", path)
            return client.getresponse().status < 500
        except (OSError, http.client.HTTPException):
            return False


def _mariadb(name: str) -> Service:
    argv = ["/usr/sbin/mariadbd", *mariadb_arguments(name), "--bind-address=127.0.0.1"]
    argv += [
        f"--port={PORTS[name]}",
        f"--socket={layout.ROOT / name}.sock",
        "--max-connections=500",
    ]
    return Service(name, argv, ready=partial(listens, PORTS[name]), patient=True)


def _rabbitmq(name: str) -> Service:
    environment: dict[str, object] = {
        "HOME": DATA,
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": PORTS["epmd"],
        "RABBITMQ_NODENAME": f"{name}@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODE_PORT": PORTS[name],
        "RABBITMQ_DIST_PORT": PORTS[name] + 10000,
        "RABBITMQ_CONF_ENV_FILE": "/dev/null",
        "RABBITMQ_CONFIG_FILE": ETC / "rabbitmq.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": DATA / f"{name}.plugins",
        "RABBITMQ_MNESIA_BASE": DATA / name,
        "RABBITMQ_LOG_BASE": layout.LOGS,
        "RABBITMQ_LOGS": "-",
        # One scheduler that does not spin, and Erlang's own port on loopback.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none "
        f"-setcookie {layout.PASSWORD} -kernel inet_dist_use_interface {{127,0,0,1}}",
    }
    # The script in /usr/sbin would switch to the system's account and directories.
    argv = ["/usr/lib/rabbitmq/bin/rabbitmq-server"]
    return Service(name, argv, environment, partial(listens, PORTS[name]), patient=True)


def _api(name: str, module: str, *arguments: object, **environment: object) -> Service:
    argv = [sys.executable, "-m", "tools.cloud.api", module, PORTS[name], *arguments]
    return Service(name, argv, environment, partial(_answers, PORTS[name]))


def _computes(name: str, hosts: dict[str, layout.Host]) -> Service:
    return Service(name, [sys.executable, "-m", "tools.cloud.compute", *hosts])


def _real_host(name: str, address: str) -> Service:
    argv = ["unshare", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    argv += [layout.SOURCE / "tools/cloud/real-host", name, address, layout.REAL_DATA / name]
    argv += [BIN / "nova-compute", *NOVA_CONFIG, f"--config-file={ETC / name}.conf"]
    environment: dict[str, object] = {
        "PYTHONPATH": layout.REAL_DATA / "python",
        "EXPORTER_PORT": PORTS["libvirt-exporter"],
    }
    return Service(name, argv, environment)


def _daemon(name: str) -> Service:
    argv = [BIN / "kdqn-daemon", f"--config-file={ETC / name}.conf"]
    ready = partial(listens, control.admin_path(f"{layout.ROOT / name}.sock"))
    environment: dict[str, object] = {"OS_CLIENT_CONFIG_FILE": ETC / "clouds.yaml"}  # for sites
    return Service(name, argv, environment, ready, patient=True)


SERVICES = {
    service.name: service
    for service in [
        _mariadb("mariadb"),
        _mariadb("kdqn-mariadb"),
        Service(
            "epmd",
            ["epmd", "-address", "127.0.0.1", "-port", PORTS["epmd"]],
            ready=partial(listens, PORTS["epmd"]),
        ),
        _rabbitmq("rabbitmq"),
        _rabbitmq("notification-rabbitmq"),
        _api("keystone", "keystone.wsgi.api", OS_KEYSTONE_CONFIG_DIR=ETC),
        _api(
            "brief-keystone",
            "keystone.wsgi.api",
            OS_KEYSTONE_CONFIG_DIR=ETC,
            OS_TOKEN__EXPIRATION=10,
        ),
        _api("glance", "glance.wsgi.api", OS_GLANCE_CONFIG_DIR=ETC),
        _api("placement", "placement.wsgi.api", OS_PLACEMENT_CONFIG_DIR=ETC),
        _api("neutron", "tools.cloud.neutron"),
        _api(
            "nova-api",
            "nova.wsgi.osapi_compute",
            OS_NOVA_CONFIG_FILES=";".join(
                map(str, [BIN.parent / "etc/nova/api-paste.ini", *NOVA_FILES])
            ),
        ),
        Service("nova-conductor", [BIN / "nova-conductor", *NOVA_CONFIG]),
        Service("nova-scheduler", [BIN / "nova-scheduler", *NOVA_CONFIG]),
        Service(  # goes with kdqn-2; started only on request
            "nova-scheduler-2",
            [BIN / "nova-scheduler", *NOVA_CONFIG, f"--config-file={ETC}/nova-scheduler-2.conf"],
        ),
        _computes("nova-compute", layout.HOSTS),
        _computes("spare-compute", layout.SPARE_HOSTS),
        *(_real_host(name, address) for name, address in layout.REAL_HOSTS.items()),
        Service(
            "bmc", [sys.executable, "-m", "tools.cloud.bmc"], ready=partial(listens, PORTS["bmc"])
        ),
        _api("horizon", "tools.cloud.horizon"),  # started only on request
        _api("heat-api", "heat.wsgi.api", f"--config-file={ETC}/heat.conf"),
        Service("heat-engine", [BIN / "heat-engine", f"--config-file={ETC}/heat.conf"]),
        Service(
            "prometheus",
            [
                "prometheus",
                f"--config.file={ETC}/prometheus.yml",
                f"--storage.tsdb.path={DATA}/prometheus",
                f"--web.listen-address=127.0.0.1:{PORTS['prometheus']}",
            ],
            ready=partial(_answers, PORTS["prometheus"], "/-/ready"),
        ),
        Service(
            "node-exporter",
            [
                "prometheus-node-exporter",
                "--collector.disable-defaults",
                "--collector.cpu",
                f"--web.listen-address=127.0.0.1:{PORTS['node-exporter']}",
            ],
            ready=partial(listens, PORTS["node-exporter"]),
        ),
        _daemon("kdqn"),
        Service(
            "kdqn-api",
            [BIN / "kdqn-api", f"--config-file={ETC}/kdqn.conf"],
            ready=partial(_answers, PORTS["kdqn-api"]),
            patient=True,
        ),
        _daemon("kdqn-2"),  # as on a second controller; started only on request
    ]
}


def start(*names: str) -> None:
    processes.start(*(SERVICES[name] for name in names))


def stop(*names: str) -> None:
    for name in names:
        processes.stop(name, patient=SERVICES[name].patient)
