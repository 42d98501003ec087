"""Keystone's projects."""

import contextlib

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection


def matching(cloud: Connection, entry: str) -> set[str]:
    """Return the IDs of the projects with that name, in any domain, or else with that ID."""
    with connection.translating("look it up in Keystone"):
        identity = openstack.utils.ensure_service_version(cloud.identity, "3")
        if named := {project.id for project in identity.projects(name=entry)}:
            return named
        with contextlib.suppress(openstack.exceptions.NotFoundException):
            return {identity.get_project(entry).id}
    return set()
