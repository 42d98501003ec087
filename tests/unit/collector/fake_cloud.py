"""Nova, Placement and Neutron over HTTP, as far as the collector reads them.

It keeps the quirks of the real ones, which tests/live runs: a deletion changes no generation and
hides the server's migrations, and a page of hypervisors may be short and have no link.
"""

import collections
import http.server
import json
import threading
import time
import urllib.parse

from kdqn_daemon.cloud import fields

NODE = "OS-EXT-SRV-ATTR:hypervisor_hostname"
VERSIONS = {"compute": ("2.1", "2.100"), "placement": ("1.0", "1.39"), "network": ("", "")}
DAY = 86400


def amount(total, reserved=0, ratio=1.0):
    return {"total": total, "reserved": reserved, "allocation_ratio": ratio}


def stamp(moment):
    return fields.timestamp(moment).replace("+00:00", "Z")


class Cloud:
    def __init__(self):
        self.hypervisors, self.services, self.inventories, self.servers = {}, {}, {}, {}
        self.flavors, self.groups, self.ports, self.aggregates, self.migrations = {}, {}, {}, [], []
        self.allocations, self.actions = collections.defaultdict(dict), {}
        self.generations, self.unmapped, self.calls = collections.Counter(), set(), []
        self.broken, self.down_cell = set(), set()  # words of paths that fail; hosts
        cloud = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                url = urllib.parse.urlsplit(self.path)
                status, found = cloud.answer(url.path, urllib.parse.parse_qs(url.query))
                body = json.dumps(found).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def clouds_yaml(self):
        endpoints = {f"{name}_endpoint_override": f"{self.url}/{name}" for name in VERSIONS}
        return json.dumps({"clouds": {"fake": {"auth_type": "none", **endpoints}}})

    def add_host(self, name, cores=16, gib=64, zone="nova", ratio=1.0, ram_ratio=1.0, **more):
        """Its UUID is its name, in capitals."""
        names = {"id": name.upper(), "hypervisor_hostname": name, "service": {"host": name}}
        usual = {"host_ip": None, "hypervisor_type": "QEMU", "hypervisor_version": 8002000}
        self.hypervisors[name.upper()] = names | usual | more
        self.services[name] = {"id": name, "host": name, "zone": zone, "status": "enabled"}
        self.services[name] |= {"state": "up", "forced_down": False, "disabled_reason": None}
        self.services[name]["updated_at"] = None
        self.inventories[name.upper()] = {
            "VCPU": amount(cores, ratio=ratio),
            "MEMORY_MB": amount(gib * 1024, ratio=ram_ratio),
            "DISK_GB": amount(1000),
        }

    def add_aggregate(self, name, hosts, **metadata):
        metadata = {key.replace("__", ":"): value for key, value in metadata.items()}
        self.aggregates.append({"name": name, "hosts": list(hosts), "metadata": metadata})

    def add_flavor(self, name, vcpus=2, gib=4, disk=1, specs=()):
        size = {"vcpus": vcpus, "ram": gib * 1024, "disk": disk, "swap": 0, "ephemeral": 0}
        self.flavors[name] = {"id": name, "name": name, "extra_specs": dict(specs), **size}
        self.flavors[name]["OS-FLV-DISABLED:disabled"] = False

    def boot(self, uuid, host, flavor="small", days_ago=20, group=None, claims=(), **more):
        """With no host, it fails. group is a name and a policy."""
        if flavor not in self.flavors:
            self.add_flavor(flavor)
        created, size = stamp(time.time() - days_ago * DAY), self.flavors[flavor]
        self.servers[uuid] = {
            "id": uuid,
            "name": f"name of {uuid}",
            "tenant_id": "project",
            NODE: host,
            "created": created,
            "updated": created,
            "image": {"id": "i"},
            "metadata": {},
            "status": "ACTIVE" if host else "ERROR",
            "flavor": size | {"original_name": flavor},
            "OS-SRV-USG:launched_at": host and created,
            "pinned_availability_zone": None,
            "scheduler_hints": {"group": [group[0]]} if group else {},
            **({} if host else {"fault": {"message": "No valid host was found."}}),
        } | more
        self.actions[uuid] = []
        if group:
            fresh = {"id": group[0], "policy": group[1], "rules": {}, "members": []}
            self.groups.setdefault(group[0], fresh)["members"].append(uuid)
        if host:
            claim = {"VCPU": size["vcpus"], "MEMORY_MB": size["ram"], "DISK_GB": size["disk"]}
            self._allocate(uuid, host, claim | dict(claims))
            self._act(uuid, "create", created, "compute__do_build_and_run_instance", host)

    def move(self, uuid, host, days_ago):
        source, when = self.servers[uuid][NODE], stamp(time.time() - days_ago * DAY)
        self._allocate(uuid, host, self.allocations[source.upper()].pop(uuid)["resources"])
        self.generations[source.upper()] += 1
        self.servers[uuid] |= {NODE: host, "updated": stamp(time.time())}
        self.migrations.append(
            {"uuid": str(len(self.migrations)), "instance_uuid": uuid, "status": "completed"}
            | {"source_node": source, "created_at": when, "updated": stamp(time.time())}
            | {"old_instance_type_id": 1, "new_instance_type_id": 1}
        )
        self._act(uuid, "live-migration", when, "compute_post_live_migration_at_destination", host)

    def delete(self, uuid, days_ago=0):
        server, when = self.servers[uuid], stamp(time.time() - days_ago * DAY)
        server |= {"status": "DELETED", "updated": stamp(time.time())}
        server["OS-SRV-USG:terminated_at"] = when
        self.allocations[server[NODE].upper()].pop(uuid)
        self.migrations = [each for each in self.migrations if each["instance_uuid"] != uuid]
        for group in self.groups.values():
            group["members"] = [each for each in group["members"] if each != uuid]

    def _allocate(self, uuid, host, claim):
        self.allocations[host.upper()][uuid] = {"resources": claim}
        self.generations[host.upper()] += 1

    def _act(self, uuid, action, when, event, host):
        step = {"event": event, "host": host, "result": "Success", "start_time": when}
        number = str(len(self.actions[uuid]))
        done = {"action": action, "request_id": number, "start_time": when, "events": [step]}
        self.actions[uuid].insert(0, done)

    def answer(self, path, query):
        _, service, *parts = path.rstrip("/").split("/")
        if not parts:
            least, most = VERSIONS[service]
            number = {"compute": "2.1", "placement": "1.0", "network": "2.0"}[service]
            link = {"rel": "self", "href": f"{self.url}/{service}"}
            version = {"id": f"v{number}", "status": "CURRENT", "links": [link]}
            return 200, {"versions": [version | {"min_version": least, "max_version": most}]}
        self.calls.append((path, query))
        if self.broken.intersection(parts):
            return 500, {}
        try:
            return 200, getattr(self, f"_{parts[0].replace('-', '_')}")(query, *parts[1:])
        except KeyError:
            return 404, {}

    def _os_hypervisors(self, query, _):
        page = _page(self.hypervisors.values(), query)
        return {"hypervisors": [each for each in page if each["id"] not in self.unmapped]}

    def _os_services(self, query):
        listed = [e for name, e in self.services.items() if name in query.get("host", [name])]
        unknown = {"status": "UNKNOWN"}
        return {"services": [e | unknown if e["host"] in self.down_cell else e for e in listed]}

    def _os_aggregates(self, _):
        return {"aggregates": self.aggregates}

    def _flavors(self, query, _):
        return {"flavors": _page(self.flavors.values(), query)}

    def _os_server_groups(self, query):
        return {"server_groups": list(self.groups.values())[int(query["offset"][0]) :]}

    def _os_migrations(self, query):
        return {"migrations": _page(_changed(self.migrations[::-1], query), query, "uuid")}

    def _servers(self, query, uuid, _=None, request_id=None):
        if uuid == "detail":
            listed = [each for each in self.servers.values() if each[NODE] not in self.down_cell]
            alive = [each for each in listed if each["status"] != "DELETED"]
            found = _changed(listed, query) if "changes-since" in query else alive
            return {"servers": _page(found, query)}
        actions = self.actions[uuid]
        one = next((each for each in actions if each["request_id"] == request_id), None)
        return {"server": self.servers[uuid], "instanceActions": actions, "instanceAction": one}

    def _resource_providers(self, query, uuid=None, part=None):
        if uuid:
            return {part: getattr(self, part)[uuid]}
        roots = [] if "required" in query else self.inventories
        listed = [
            {"uuid": u, "root_provider_uuid": u, "generation": self.generations[u]} for u in roots
        ]
        return {"resource_providers": listed}

    def _ports(self, query):
        wanted = self.ports.keys() & query.get("device_id", self.ports)
        return {
            "ports": [{"id": u, "device_id": u, "binding:vnic_type": self.ports[u]} for u in wanted]
        }


def _changed(rows, query):
    since = fields.seconds(query["changes-since"][0])
    return [each for each in rows if fields.seconds(each["updated"]) >= since]


def _page(rows, query, key="id"):
    rows = list(rows)
    first = [each[key] for each in rows].index(query["marker"][0]) + 1 if "marker" in query else 0
    return rows[first:][: min(int(query.get("limit", [1000])[0]), 1000)]
