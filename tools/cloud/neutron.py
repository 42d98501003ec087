"""A Neutron that has no networks, and only the ports that add_port() gives to servers.

It lists, filters and pages them as Neutron does. Nova needs it even for a server with no port.
"""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import flask
from neutron_lib.api.definitions import port as port_api
from neutron_lib.api.definitions import portbindings

from tools.cloud import layout

PAGE = 2  # as [DEFAULT] pagination_max_limit; so small that every client must follow the links
ATTRIBUTES = port_api.RESOURCE_ATTRIBUTE_MAP["ports"] | portbindings.RESOURCE_ATTRIBUTE_MAP["ports"]
FILTERS = {name for name, facts in ATTRIBUTES.items() if facts.get("is_filter")} | {"project_id"}
NOT_FILTERS = {"fields", "limit", "marker"}

api = flask.Blueprint("api", __name__)


def add_port(server: str, vnic_type: str = "normal", project: str = "") -> str:
    """Return the id of a new port of a server. Nova deletes it with the server."""
    port = {
        "id": str(uuid.uuid4()),
        "name": "",
        "network_id": str(uuid.UUID(int=1)),
        "project_id": project,
        "tenant_id": project,
        "device_id": server,
        "device_owner": "compute:nova",
        "status": "ACTIVE",
        "admin_state_up": True,
        "mac_address": "fa:16:3e:00:00:01",
        "fixed_ips": [],
        "security_groups": [],
        "binding:host_id": "",
        "binding:profile": {},
        "binding:vif_type": "ovs" if vnic_type == "normal" else "hw_veb",
        "binding:vnic_type": vnic_type,
    }
    _save(port)
    return port["id"]


def _file(port_id: object) -> Path:
    return layout.NEUTRON / f"{port_id}.json"


def _save(port: dict[str, Any]) -> None:
    draft = _file(port["id"]).with_suffix(".draft")
    draft.write_text(json.dumps(port))
    draft.rename(_file(port["id"]))


def _ports() -> Iterator[dict[str, Any]]:
    for file in sorted(layout.NEUTRON.glob("*.json")):
        try:
            yield json.loads(file.read_text())
        except FileNotFoundError:
            continue  # just deleted


def _refuse(status: int, kind: str, message: str) -> None:
    body = {"NeutronError": {"type": kind, "message": message, "detail": ""}}
    flask.abort(flask.make_response(body, status))


def _find(port_id: object) -> dict[str, Any]:
    if not _file(port_id).exists():
        _refuse(404, "PortNotFound", f"Port {port_id} could not be found.")
    return json.loads(_file(port_id).read_text())


def _link(rel: str, **changes: object) -> dict[str, str]:
    query = flask.request.args.to_dict(flat=False) | changes
    return {"rel": rel, "href": f"{flask.request.base_url}?{urlencode(query, doseq=True)}"}


@api.before_request
def _fail_if_told() -> None:
    fault = layout.FAULTS / "neutron"
    if flask.request.blueprint != "nova" and fault.exists():
        _refuse(int(fault.read_text().strip() or 503), "Fault", "Neutron was told to fail.")


@api.get("/")
@api.get("/v2.0/", strict_slashes=False)
def _versions() -> dict[str, Any]:
    link = {"rel": "self", "href": f"{flask.request.host_url}v2.0/"}
    return {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [link]}]}


@api.get("/v2.0/ports")
def _list_ports() -> dict[str, Any]:
    query = flask.request.args
    filters = set(query) - NOT_FILTERS
    if unknown := sorted(filters - FILTERS):
        _refuse(400, "HTTPBadRequest", f"{unknown} is invalid attribute for filtering")
    after = _find(query["marker"])["id"] if "marker" in query else ""
    limit = min(query.get("limit", 0, type=int) or PAGE, PAGE)
    page = [
        port
        for port in _ports()
        if port["id"] > after and all(str(port[name]) in query.getlist(name) for name in filters)
    ][:limit]
    fields = query.getlist("fields")
    body: dict[str, Any] = {
        "ports": [{k: v for k, v in port.items() if not fields or k in fields} for port in page]
    }
    if len(page) == limit:  # so the last page may be empty
        body["ports_links"] = [_link("next", limit=limit, marker=page[-1]["id"])]
    return body


@api.route("/v2.0/ports/<uuid:port_id>", methods=["GET", "PUT", "DELETE"])
def _one_port(port_id: uuid.UUID) -> tuple[object, int]:
    port = _find(port_id)
    if flask.request.method == "DELETE":
        _file(port_id).unlink()
        return "", 204
    if flask.request.method == "PUT":
        _save(port := port | flask.request.get_json()["port"])
    return {"port": port}, 200


@api.get("/v2.0/<collection>")
def _list_nothing(collection: str) -> dict[str, Any]:
    return {collection.replace("-", "_"): []}


application = flask.Flask(__name__)
application.register_blueprint(api)
# Nova has an address of its own, so that Neutron can fail for others while Nova works.
application.register_blueprint(api, name="nova", url_prefix="/nova")
