"""The API on a fake cloud. The header X-Test-User stands for keystonemiddleware."""

import json
import threading
import uuid

import pytest
from werkzeug import serving

from kdqn_daemon.api import app, routes
from tests.unit.collector.conftest import cloud, context  # noqa: F401
from tools import daemon_thread

USERS = {
    "admin": ("admin", "default", "admin,member,reader"),
    "reader": ("admin", "default", "reader"),
    "member": ("project", "default", "member,reader"),
    "namesake": ("admin", "another-domain", "member,reader"),
}


class InThread:
    def call(self, action, caller, arguments):
        return action(caller, **arguments)


def logged_in(application):
    def call(environ, start_response):
        user = environ.get("HTTP_X_TEST_USER", "admin")
        project, domain, roles = USERS[user]
        names = {"USER_ID": f"id-{user}", "USER_NAME": user, "ROLES": roles}
        names |= {"PROJECT_ID": project, "PROJECT_NAME": project, "PROJECT_DOMAIN_ID": domain}
        return application(environ | {f"HTTP_X_{k}": v for k, v in names.items()}, start_response)

    return call


@pytest.fixture
def daemon(context, tmp_path):  # noqa: F811
    with daemon_thread.running(strategy="cost") as running:
        context.conf.set_override("socket_path", running.socket_path)
        with open(tmp_path / "kdqn.conf", "a") as file:
            print(f"[DEFAULT]\nsocket_path = {running.socket_path}", file=file)
        yield running


@pytest.fixture
def application(context, daemon):  # noqa: F811
    context.conf.set_override("requests_per_second", 1000, "api")
    with context.database.writing():  # as the daemon does, which creates it
        made = app.Api(context.conf, dict.fromkeys(routes.Lane, InThread())).app
    made.wsgi_app = logged_in(made.wsgi_app)
    return made


@pytest.fixture
def http(application):
    def call(method, path, user="admin", key=None, **parts):
        headers = {"X-Test-User": user, "Idempotency-Key": key or uuid.uuid4().hex}
        return application.test_client().open(f"/v1{path}", method=method, headers=headers, **parts)

    return call


@pytest.fixture
def remote(application, tmp_path):
    """The flags with which a command goes through the API."""
    server = serving.make_server("127.0.0.1", 0, application)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    clouds = json.loads((file := tmp_path / "clouds.yaml").read_text())
    address = f"http://127.0.0.1:{server.port}"
    clouds["clouds"]["far"] = {"auth_type": "none", "kdqn_endpoint_override": address}
    file.write_text(json.dumps(clouds))
    yield "--os-cloud", "far"
    server.shutdown()
