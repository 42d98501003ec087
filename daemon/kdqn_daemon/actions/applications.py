"""Planning, deploying, showing and deleting an application."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from oslo_config import cfg

from kdqn_daemon.actions import app_planning, app_rollout
from kdqn_daemon.apps import strategies
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.deployment import Deployment
from kdqn_daemon.apps.sites import Site
from kdqn_daemon.cloud import app_stacks
from kdqn_daemon.cloud.clouds import Clouds
from kdqn_daemon.collector import sites as site_reader
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import applications
from kdqn_daemon.store.database import Database, DatabaseError

LOG = logging.getLogger(__name__)


class Serving(NamedTuple):
    replicas: int
    share: float  # of the requests


def listing(conf: cfg.ConfigOpts) -> list[Deployment]:
    with Database(conf).reading() as connection:
        return applications.deployments(connection)


def find(conf: cfg.ConfigOpts, name: str) -> Deployment:
    with Database(conf).reading() as connection:
        if deployment := applications.find(connection, name):
            return deployment
    raise KdqnError(f"There is no application {name!r}; kdqn app list shows them")


def serving(conf: cfg.ConfigOpts, name: str) -> dict[str, Serving]:
    """Return it by site, as this controller's daemon last saw it."""
    try:
        routes = json.loads(Path(conf.applications.routes_file).read_text())
        routed = routes["applications"][name]["sites"]
    except (OSError, ValueError, KeyError):  # the daemon has not seen it yet
        return {}
    return {site: Serving(e["replicas"], round(e["share"], 4)) for site, e in routed.items()}


def plan(conf: cfg.ConfigOpts, app: App, listed: list[Site]) -> Deployment:
    """It changes nothing."""
    sites = _reachable(Clouds(), listed, app)
    database, choices, earlier = Database(conf), [], None
    try:
        choices = app_planning.choices_for(conf, database, app, sites)
        with database.reading() as connection:
            earlier = applications.find(connection, app.name)
    except DatabaseError as error:
        # With no configuration there is no daemon, so a missing database is no news.
        (LOG.warning if conf.config_file else LOG.debug)("Planning with no history: %s", error)
    return app_planning.plan(app, sites, app_planning.decide(conf, app, choices), earlier)


def deploy(
    conf: cfg.ConfigOpts,
    app: App,
    listed: list[Site],
    template: app_stacks.Template,
    timeout: int,
    replan: bool = False,
) -> Deployment:
    """A part that did not come up has a detail, and the same call resumes it."""
    database, clouds = Database(conf), Clouds()
    with database.reading() as connection:
        deployment = earlier = applications.find(connection, app.name)
    if earlier and earlier.app.name != app.name:  # MariaDB ignores letter case
        raise KdqnError(f"The name {app.name} is taken, by {earlier.app.name}")
    digest = app_stacks.digest(vars(app), [vars(site) for site in listed])
    is_new = earlier is None or earlier.digest != digest or replan
    # The same plan would be refused in the same way.
    refused = [] if is_new or not earlier else [p for p in earlier.parts if p.found_no_host()]
    if deployment is None or is_new or refused:
        for site in listed:
            if not site.cloud:
                LOG.warning("Skipping the site %s: it names no cloud", site.name)
        sites = _reachable(clouds, [site for site in listed if site.cloud], app)
        projects = app_planning.projects_of(app, sites)
        if earlier and not app_planning.owns(projects, earlier):
            raise KdqnError(f"The name {app.name} is taken by another project's application")
        choices = app_planning.choices_for(conf, database, app, sites)
        match = app_planning.decide(conf, app, choices)
        limits = app_rollout.replicas_placed(clouds, earlier, refused) if earlier else {}
        deployment = app_planning.plan(app, sites, match, earlier, digest, limits)
        for part in deployment.wanted():  # fail before anything is stored or built
            app_stacks.parameters_for(deployment, part, template)
        app_rollout.record(database, deployment, earlier, projects[0])
    LOG.info("Strategy %s (%s)", strategies.spell(deployment.weights), deployment.decided_by)
    app_rollout.Rollout(database, clouds, deployment, timeout).deploy(template)
    return deployment


def delete(conf: cfg.ConfigOpts, name: str, timeout: int, forget: bool = False) -> Deployment:
    """Return what is left of it. With forget, its record goes even so."""
    database, deployment = Database(conf), find(conf, name)
    app_rollout.Rollout(database, Clouds(), deployment, timeout).delete()
    if forget:
        with database.writing() as connection:
            applications.remove(connection, deployment.app.name)
    return deployment


def _reachable(clouds: Clouds, listed: list[Site], app: App) -> list[Site]:
    usable, skipped = site_reader.read_all(clouds, listed, app)
    for name, why in skipped.items():
        LOG.warning("Skipping the site %s: %s", name, why)
    if not usable:
        raise KdqnError("No site can be reached")
    return usable
