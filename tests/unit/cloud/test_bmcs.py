"""The file of BMCs, and the Redfish driver. sushy-tools has no watts, so this BMC is our own."""

import http.server
import json
import logging
import ssl
import subprocess
import threading
import traceback
from pathlib import Path

import pytest

from kdqn_daemon.cloud import bmcs
from kdqn_daemon.cloud.bmc import Power
from kdqn_daemon.errors import KdqnError
from tests.unit.worker_fixtures import make_context
from tools.cloud import certificate

SECRET = "hunter2"
SYSTEM, CHASSIS = "/redfish/v1/Systems/1", "/redfish/v1/Chassis/1"
PAGES = {
    "/redfish/v1/": {"Systems": {"@odata.id": "/redfish/v1/Systems"}},
    "/redfish/v1/Systems": {"Members": [{"@odata.id": SYSTEM}]},
    SYSTEM: {"PowerState": "On", "Links": {"Chassis": [{"@odata.id": CHASSIS}]}},
    CHASSIS: {"ChassisType": "RackMount", "Power": {"@odata.id": f"{CHASSIS}/Power"}},
    f"{CHASSIS}/Power": {"PowerControl": [{"PowerConsumedWatts": 143}]},
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in PAGES else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"Id": "1", "Name": "1"} | PAGES.get(self.path, {})).encode())

    def log_message(self, *_):
        pass


def as_from_the_factory(crt, key):
    """It has only a common name, and that is not the BMC's address."""
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=idrac-1"]
    subprocess.run([*command, "-out", crt, "-keyout", key], check=True, capture_output=True)


@pytest.fixture(params=[certificate.write, as_from_the_factory])
def address(request, tmp_path):
    request.param(tmp_path / "bmc.crt", tmp_path / "bmc.key")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "bmc.crt", tmp_path / "bmc.key")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def read(folder, body, mode=0o600):
    (file := folder / "bmcs.yaml").write_text(body)
    file.chmod(mode)
    return bmcs.File(make_context(folder, f"[power]\nbmc_file = {file}\n").conf)()


def test_tls_is_verified_and_no_address_or_secret_is_told(tmp_path, address, caplog):
    caplog.set_level(logging.DEBUG)
    trusted = f"cafile: {tmp_path}/bmc.crt"
    found = read(
        tmp_path,
        f"defaults: {{address: '{address}', username: u, password: {SECRET}}}\n"
        f"hosts:\n  good: {{{trusted}}}\n  stranger: {{}}\n  lost: {{{trusted}, system: 2}}\n",
    )
    assert (found["good"].power(), found["good"].watts()) == (Power.ON, 143)
    assert found["stranger"].watts() is None
    told = ""
    for host, why in (("stranger", "certificate cannot be verified"), ("lost", "status 404")):
        with pytest.raises(bmcs.BmcError, match=f"The BMC of {host}: .*{why}") as caught:
            found[host].power()
        told += "".join(traceback.format_exception(caught.value))
    assert not [each for each in (SECRET, "127.0.0.1") if each in told + caplog.text]


def test_another_certificate_of_the_same_name_is_not_trusted(tmp_path, address):
    as_from_the_factory(tmp_path / "other.crt", tmp_path / "other.key")
    entry = f"{{address: '{address}', username: u, password: p, cafile: {tmp_path}/other.crt}}"
    with pytest.raises(bmcs.BmcError, match="certificate cannot be verified"):
        read(tmp_path, f"hosts:\n  a: {entry}\n")["a"].power()


@pytest.mark.parametrize("state", [None, "PoweringOn"])
def test_a_newer_bmc_with_an_unclear_state(tmp_path, address, monkeypatch, state):
    metrics = f"{CHASSIS}/EnvironmentMetrics"
    chassis = {"ChassisType": "RackMount", "EnvironmentMetrics": {"@odata.id": metrics}}
    monkeypatch.setitem(PAGES, CHASSIS, chassis)
    monkeypatch.setitem(PAGES, metrics, {"PowerWatts": {"Reading": 151.5}})
    monkeypatch.setitem(PAGES[SYSTEM], "PowerState", state)
    entry = f"{{address: '{address}', username: u, password: p, cafile: {tmp_path}/bmc.crt}}"
    found = read(tmp_path, f"hosts:\n  a: {entry}\n")["a"]
    assert (found.power(), found.watts()) == (Power.CHANGING, 151.5)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (f"{{password:{SECRET}}}", "line 2: cannot be understood"),
        (f"{{password: *{SECRET}}}", "line 2: cannot be understood"),
        (f"{{address: 'http://127.0.0.1', username: u, password: {SECRET}}}", "must be https"),
        (f"{{address: 'https://u:{SECRET}@127.0.0.1'}}", "must be https"),
        ("{address: 127.0.0.1}", "host a: it needs a username"),
        (f"{{driver: {SECRET}}}", "not one of redfish"),
    ],
)
def test_a_fault_in_the_file_is_named_without_its_text(tmp_path, entry, message):
    with pytest.raises(KdqnError, match=message) as caught:
        read(tmp_path, f"hosts:\n  a: {entry}\n")
    assert SECRET not in str(caught.value)


def test_the_example_is_read_unless_others_can_read_it_too(tmp_path):
    body = (Path(__file__).parents[3] / "etc/kdqn/examples/bmcs.yaml").read_text()
    assert list(read(tmp_path, body, 0o640)) == ["kvm11", "kvm12"]
    with pytest.raises(KdqnError, match="open to others"):
        read(tmp_path, body, 0o644)
