"""sushy-tools as the BMC of every host: python -m tools.cloud.bmc

A host that it shows as off has a file in layout.OFF, which stops that host's nova-compute.
"""

import ssl
import threading
import time

import bcrypt
import flask
from sushy_tools.emulator.main import app

from tools.cloud import layout

LOCK = threading.Lock()  # its fake driver reads and writes a system with none


def _fault(host: str) -> str:
    try:
        return (layout.FAULTS / host).read_text().strip()
    except FileNotFoundError:
        return ""


@app.before_request
def _begin() -> None:
    for host in layout.HOSTS:
        while layout.system(host) in flask.request.path and _fault(host) == "silent":
            time.sleep(0.2)
            flask.g.was_silent = True
    if "was_silent" in flask.g:
        flask.abort(503)
    flask.g.has_lock = LOCK.acquire()


@app.teardown_request
def _end(_: object) -> None:
    if flask.g.pop("has_lock", False):
        LOCK.release()


def _follow_power() -> None:
    """The fake driver changes a system's power only when that is read."""
    while True:
        for host in layout.HOSTS:
            with LOCK:
                if app.systems.get_power_state(layout.system(host)) == "Off":
                    (layout.OFF / host).touch()
                elif _fault(host) != "dead":
                    (layout.OFF / host).unlink(missing_ok=True)
        time.sleep(0.5)


def main() -> None:
    users = layout.ETC / "bmc.htpasswd"
    digest = bcrypt.hashpw(layout.BMC_PASSWORD.encode(), bcrypt.gensalt(4))
    users.write_text(f"kdqn:{digest.decode()}\n")
    systems = [
        {"uuid": layout.system(h), "name": h, "power_state": "On", "nics": []} for h in layout.HOSTS
    ]
    app.configure(
        extra_config={
            "SUSHY_EMULATOR_FAKE_DRIVER": True,
            "SUSHY_EMULATOR_FAKE_SYSTEMS": systems,
            "SUSHY_EMULATOR_STATE_DIR": str(layout.DATA / "bmc"),
            "SUSHY_EMULATOR_AUTH_FILE": str(users),
        }
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(layout.ETC / "bmc.crt", layout.ETC / "bmc.key")
    threading.Thread(target=_follow_power, daemon=True).start()
    app.run("127.0.0.1", layout.PORTS["bmc"], ssl_context=context)


if __name__ == "__main__":
    main()
