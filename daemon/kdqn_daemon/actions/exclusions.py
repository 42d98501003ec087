"""The operator's limits, with each of excluded_projects found by its ID or its name."""

import dataclasses

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.cloud import projects
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.fleet.history import History
from kdqn_daemon.rebalancing.limits import Limits


def resolved(
    history: History, conf: cfg.ConfigOpts, cloud: Connection | None
) -> tuple[History, Limits]:
    """An entry that matches no project protects nobody, so it is added to the hazards."""
    allowed, hazards = options.limits(conf), list(history.hazards)
    excluded = set(allowed.excluded_projects)
    for entry in sorted(excluded - {each.server.project for each in history.allocations}):
        said = f"[rebalancing] excluded_projects has {entry!r}"
        if not cloud:
            hazards.append(f"{said}, which is the ID of no server's project.")
            continue
        try:
            excluded |= (found := projects.matching(cloud, entry))
            hazards += [f"{said}, but Keystone has no such project."] * (not found)
        except CloudError as error:
            hazards.append(f"{said}. {error}")
    allowed = dataclasses.replace(allowed, excluded_projects=frozenset(excluded))
    return dataclasses.replace(history, hazards=hazards), allowed
