"""Driving the cloud and its daemon as a user would."""

import dataclasses
import json
import os
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import requests

from kdqn_daemon import conf
from kdqn_daemon.cloud.prometheus import Prometheus
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving import control
from kdqn_daemon.store import servers as stored
from kdqn_daemon.store.database import Database
from tools.cloud import config, contents, layout, processes, services

DEADLINE_SECONDS = 240
DEAF = "[notifications]\ntopic = unused\npool = unused\n"  # options with which nothing is heard
NO_POLLING = "[cloud]\npoll_interval = 3600\n"
MICROVERSION = "2.90"
NODE = "OS-EXT-SRV-ATTR:hypervisor_hostname"


def eventually(check, seconds=DEADLINE_SECONDS, every=0.5):
    """Return check()'s first true result. A failed assert in it counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"{check.__qualname__} still gives {result!r} after {seconds} s"
            return result
        except (AssertionError, KdqnError):
            if time.monotonic() > deadline:
                raise
        time.sleep(every)


def run(program, *words, config_file=layout.ETC / "kdqn.conf", check=True):
    """Run kdqn or openstack in the environment that "make cloud" prints."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OS_")}
    environment |= {
        "OS_CLIENT_CONFIG_FILE": str(layout.ETC / "clouds.yaml"),
        "OS_CLOUD": layout.CLOUD_NAME,
        "KDQN_CONFIG_FILE": str(config_file),
    }
    argv = [layout.BIN / program, *map(str, words)]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, f"{argv}:\n{done.stdout}{done.stderr}"
    return done


def run_json(program, *words, **options):
    return json.loads(run(program, *words, "-f", "json", **options).stdout)


def prometheus():
    return Prometheus(layout.url("prometheus"))


class Daemon:
    def __init__(self, name):
        self.name = name
        self.config_file = layout.ETC / f"{name}.conf"
        self._reconfigured = False

    def call(self, command, /, **arguments):
        return control.call(f"{layout.ROOT / self.name}.sock", command, **arguments)

    def notes(self):
        return self.call("status")["notes"]

    def database(self):
        return Database(conf.load([f"--config-file={self.config_file}"]))

    def events(self, server):
        """What the records say happened to a server, as (kind, host)."""
        with self.database().reading() as connection:
            return [(event.kind, event.node) for event in stored.events_of(connection, server)]

    def rejections(self, server):
        """What was asked for, each time that Nova found no host for a server."""
        with self.database().reading() as connection:
            return [
                event.request for event in stored.events_of(connection, server) if event.request
            ]

    def log(self):
        file = layout.LOGS / f"{self.name}.log"
        return file.read_text() if file.exists() else ""

    def restart(self, options=""):
        """options is appended to the usual configuration, and starts with a [section]."""
        self._reconfigured = bool(options)
        self.stop()
        config.write_daemon(self.name, options)
        self.start()

    def start(self):
        services.start(self.name)
        # Until the worker has given it the hosts, it knows only those that Nova offers.
        eventually(lambda: self.call("status")["hosts"], every=0.2)

    def stop(self):
        services.stop(self.name)

    def reset(self):
        """Stop it, and put back the usual configuration."""
        self.stop()
        config.write_daemon(self.name)

    def kill(self):
        """kill -9 of the serving process alone."""
        processes.find(self.name).kill()
        eventually(lambda: not processes.find(self.name))

    def restore(self):
        if self._reconfigured or not processes.find(self.name):
            self.restart()


class Api:
    """kdqn-api, called as a script would."""

    URL = f"{layout.url('kdqn-api')}/v1"

    def __init__(self):
        self._tokens = {}

    def token(self, user):
        if user not in self._tokens:
            self._tokens[user] = login(user).auth_token
        return self._tokens[user]

    def call(self, token, method, path, key=None, **parts):
        headers = {"Idempotency-Key": key or uuid.uuid4().hex, "X-Auth-Token": token}
        return requests.request(method, self.URL + path, headers=headers, timeout=120, **parts)

    def get(self, path, **query):
        response = self.call(self.token("admin"), "GET", path, params=query)
        assert response.ok, response.text
        return response.json()["result"]

    def restart(self, options="", config_file=layout.ETC / "kdqn.conf"):
        """It takes the daemon's present configuration, with options after it."""
        (more := layout.ETC / "kdqn-api.conf").write_text(options)
        service = services.SERVICES["kdqn-api"]
        argv = [service.argv[0], f"--config-file={config_file}", f"--config-file={more}"]
        services.stop(service.name)
        processes.start(dataclasses.replace(service, argv=argv))


def login(user, **overrides):
    project = layout.USERS.get(user, ["admin"])[0]
    return contents.connect(auth={"username": user, "project_name": project, **overrides})


class Servers:
    def __init__(self, cloud):
        self._compute = cloud.compute
        self._image = cloud.image.find_image(layout.IMAGE).id
        self.ids = []

    def request(self, flavor="tiny", hints=None, **fields):
        """Ask for a server, and return its id at once. fields go to Nova as they are."""
        server = {"name": "test", "flavorRef": flavor, "imageRef": self._image, "networks": "none"}
        body = {"server": server | fields, "os:scheduler_hints": hints or {}}
        response = self._compute.post("/servers", json=body, microversion=MICROVERSION)
        assert response.ok, response.text
        self.ids.append(response.json()["server"]["id"])
        return response.json()["server"]["id"]

    def burst(self, count, *args, **kwargs):
        """Ask for servers in separate, simultaneous requests."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda _: self.request(*args, **kwargs), range(count)))

    def boot(self, *args, **kwargs):
        """Return the id of an active server."""
        server = self.request(*args, **kwargs)
        self.hosts([server])
        return server

    def refused(self, *args, **kwargs):
        """Return the id of a server for which Nova has found no host."""
        server = self.request(*args, **kwargs)
        (found,) = self.settled([server])
        assert "No valid host" in found.get("fault", {}).get("message", ""), found[NODE]
        return server

    def listing(self):
        response = self._compute.get("/servers/detail", microversion=MICROVERSION)
        return {server["id"]: server for server in response.json()["servers"]}

    def settled(self, ids):
        """Wait until Nova has no work on these servers, and return them."""

        def check():
            found = self.listing()
            idle = [
                found[id]
                for id in ids
                if id in found
                and found[id]["status"] != "BUILD"
                and not found[id]["OS-EXT-STS:task_state"]
            ]
            return idle if len(idle) == len(ids) else None

        return eventually(check, every=0.5 + len(ids) / 15)

    def hosts(self, ids, status="ACTIVE"):
        """Wait for these servers, require that none failed, and return their hosts."""
        found = self.settled(ids)
        faults = [each.get("fault") for each in found if each["status"] != status]
        assert not faults, faults
        return [each[NODE] for each in found]

    def act(self, server, action, arguments=None):
        body = {action: arguments}
        response = self._compute.post(
            f"/servers/{server}/action", json=body, microversion=MICROVERSION
        )
        assert response.ok, response.text

    def delete_all(self):
        for server in self.ids:
            self._compute.delete(f"/servers/{server}")
        eventually(lambda: not set(self.ids) & set(self.listing()))
        self.ids = []


def recount(cloud):
    """After a move, Nova may overstate what a host holds until its next audit, or a restart."""

    def heartbeats():
        found = cloud.compute.services(binary="nova-compute")
        return {(each.host, each.updated_at) for each in found if each.host in layout.HOSTS}

    def in_use():
        found = cloud.compute.get("/os-hypervisors/detail", microversion="2.87").json()
        fake = [each for each in found["hypervisors"] if each["service"]["host"] in layout.HOSTS]
        return sum(each["vcpus_used"] for each in fake)

    services.stop("nova-compute")
    last = heartbeats()
    services.start("nova-compute")
    # A service reports once it has counted. Before that, it fails the builds that it finds.
    eventually(lambda: not heartbeats() & last)
    eventually(lambda: not in_use())


def records_match(daemon, servers):
    """The database, and the serving process, hold just the servers that Nova does."""
    actual = {id: each[NODE] for id, each in servers.listing().items() if each[NODE]}
    with daemon.database().reading() as connection:
        assert {each.uuid: each.node for each in stored.running(connection)} == actual
    assert daemon.call("status")["servers"] == len(actual)
    return True
