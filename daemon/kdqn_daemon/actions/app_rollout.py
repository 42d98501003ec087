"""Making the clouds agree with an application's record, for kdqn app deploy and delete."""

import logging
import time
from collections.abc import Callable, Sequence

from kdqn_daemon.apps import strategies
from kdqn_daemon.apps.deployment import Deployment, Part
from kdqn_daemon.apps.matching import Choice
from kdqn_daemon.cloud import heat
from kdqn_daemon.cloud.app_stacks import Builder, Remover, Template
from kdqn_daemon.cloud.clouds import Clouds
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.cloud.heat_groups import HeatGroup
from kdqn_daemon.collector import sites
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import applications
from kdqn_daemon.store.database import Database

LABEL_SECONDS = 2  # how often each daemon reads what the kdqn:app labels mean

LOG = logging.getLogger(__name__)
POLL_SECONDS = 2


def record(database: Database, new: Deployment, earlier: Deployment | None, project: str) -> None:
    """Store a new plan, and count it as a vote if a person has newly chosen its strategy."""
    app = new.app
    with database.writing() as connection:
        if applications.find(connection, app.name) != earlier:
            raise KdqnError(f"Another command has just changed {app.name}; try again")
        applications.save(connection, new)
        if app.strategy and not (earlier and earlier.app == app):
            tags = app.scenarios, app.technologies
            strategy = strategies.spell(app.strategy)
            choice = Choice(app.name, project, app.type, *tags, app.replica, strategy)
            applications.add_choice(connection, choice, time.time())
    # Every controller should know the strategy before the first server asks for a host.
    time.sleep(LABEL_SECONDS)


def replicas_placed(
    clouds: Clouds, deployment: Deployment, parts: Sequence[Part]
) -> dict[str, int]:
    """Return, by site, how many servers of those stacks are active."""
    counts = {}
    for part in parts:
        cloud = clouds.get(part.site.cloud, part.site.region)
        try:
            members = HeatGroup(cloud, deployment.target(part)).view().servers
        except heat.Missing:
            members = {}
        counts[part.site.name] = len(members.keys() & sites.active_servers(cloud))
    return counts


class Rollout:
    """Every outcome is stored as it becomes known, so an interrupted rollout can be run again."""

    def __init__(
        self, database: Database, clouds: Clouds, deployment: Deployment, seconds: float
    ) -> None:
        self._database, self._clouds, self._deployment = database, clouds, deployment
        self._deadline = time.monotonic() + seconds
        self._digest = deployment.digest

    def deploy(self, template: Template) -> None:
        deployment = self._deployment
        self._drive(
            deployment.wanted(), lambda cloud, part: Builder(cloud, deployment, part, template)
        )
        # The sites that a new plan leaves go on serving until their successors do.
        if all(part.state == "deployed" for part in deployment.wanted()):
            self._drive([part for part in deployment.parts if not part.replicas], Remover)

    def delete(self) -> None:
        for part in self._deployment.parts:
            part.replicas = 0  # stops the autoscaler
        self._deployment.digest = ""
        self._save()
        self._drive(list(self._deployment.parts), Remover)

    def _drive(self, parts: Sequence[Part], start: Callable[..., Builder | Remover]) -> None:
        running: dict[str, Builder | Remover] = {}
        waiting = list(parts)
        while waiting:
            for part in list(waiting):
                try:
                    if part.stack not in running:
                        cloud = self._clouds.get(part.site.cloud, part.site.region)
                        running[part.stack] = start(cloud, part)
                    if running[part.stack].advance():
                        self._finish(part, "deployed" if part.replicas else "deleted")
                    elif time.monotonic() > self._deadline:
                        self._finish(part, "pending", "Heat is still at work")
                    else:
                        continue
                except CloudError as error:
                    self._finish(part, "failed", str(error))
                waiting.remove(part)
            time.sleep(POLL_SECONDS if waiting else 0)

    def _finish(self, part: Part, state: str, detail: str = "") -> None:
        LOG.info("%s: %s", part.site.name, state)
        part.state, part.detail = state, detail
        part.built |= state == "deployed"
        if state == "deleted":
            self._deployment.parts.remove(part)
        self._save()

    def _save(self) -> None:
        name = self._deployment.app.name
        with self._database.writing() as connection:
            stored = applications.find(connection, name)
            if stored is None or stored.digest != self._digest:
                raise KdqnError(f"Another command has changed {name} meanwhile; see kdqn app show")
            if self._deployment.parts:
                applications.save(connection, self._deployment)
            else:
                applications.remove(connection, name)
        self._digest = self._deployment.digest
