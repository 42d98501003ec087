"""Logging in to OpenStack, and calling it so that every fault is a CloudError."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import openstack
from keystoneauth1 import discover, loading
from keystoneauth1 import exceptions as auth_exceptions
from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.errors import KdqnError

TIMEOUT_SECONDS = 60  # keystoneauth would wait for ever


class CloudError(KdqnError):
    pass


@contextlib.contextmanager
def translating(doing: str) -> Iterator[None]:
    """Turn what openstacksdk raises into "Cannot <doing>: <cause>"."""
    try:
        yield
    except (openstack.exceptions.SDKException, auth_exceptions.ClientException) as error:
        raise CloudError(f"Cannot {doing}: {error}") from error


def is_configured(conf: cfg.ConfigOpts) -> bool:
    return bool(conf.cloud.os_cloud or conf.cloud.auth_type or conf.cloud.auth_section)


def from_config(conf: cfg.ConfigOpts) -> Connection:
    """Log in as [cloud] says, at the first call. An expired token is replaced unasked."""
    if not is_configured(conf):
        raise CloudError("No cloud is configured; set [cloud] os_cloud or auth_type")
    if conf.cloud.os_cloud:
        return from_clouds_yaml(conf.cloud.os_cloud)
    with translating("use the [cloud] options"):
        session = loading.load_session_from_conf_options(
            conf,
            "cloud",
            auth=loading.load_auth_from_conf_options(conf, "cloud"),
            timeout=conf.cloud.timeout or TIMEOUT_SECONDS,
        )
        return Connection(
            session=session, region_name=conf.cloud.region_name, interface=conf.cloud.interface
        )


def from_clouds_yaml(name: str | None) -> Connection:
    """Log in as the openstack command does: with that entry, or else the OS_* variables."""
    with translating("find credentials (give --os-cloud, or source an openrc file)"):
        return openstack.connect(cloud=name, api_timeout=TIMEOUT_SECONDS)


def newest_microversion(service: Any, wanted: Sequence[str]) -> str:
    """Return the last of those that the service speaks, or else the first."""
    highest = service.get_endpoint_data().max_microversion or (0, 0)
    spoken = [each for each in wanted if discover.normalize_version_number(each) <= highest]
    return spoken[-1] if spoken else wanted[0]


def listing(service: Any, path: str, microversion: str, marker: str, **query: Any) -> Iterator[Any]:
    """Page until a page is empty. Nova may drop rows from one, and then links no next page."""
    key = path.split("/")[1].removeprefix("os-")
    while page := get_json(service, path, microversion, **query)[key]:
        yield from page
        query["marker"] = page[-1][marker]


def get_json(service: Any, path: str, microversion: str, **query: Any) -> Any:
    """GET from a service such as connection.compute, without the cost of the SDK's objects."""
    response = service.get(path, microversion=microversion, params=query)
    openstack.exceptions.raise_from_response(response)
    return response.json()
