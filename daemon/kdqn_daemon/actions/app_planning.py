"""From an application and its sites to a plan, for the kdqn app commands."""

import dataclasses
import random
import time
from collections.abc import Mapping, Sequence

from oslo_config import cfg

from kdqn_daemon.apps import deployment, planning, strategies
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.deployment import Deployment
from kdqn_daemon.apps.matching import Choice, ChoiceMatcher, Match
from kdqn_daemon.apps.sites import ReplicaLimit, Site
from kdqn_daemon.store import applications
from kdqn_daemon.store.database import Database

DAY_SECONDS = 86400
REFUSED = "Nova found no host for more; --replan tries again"


def projects_of(app: App, sites: Sequence[Site]) -> list[str]:
    """Whose application this is: as stated, or else whoever holds the sites' credentials."""
    return [app.project] if app.project else sorted({site.project for site in sites} - {""}) or [""]


def owns(projects: Sequence[str], deployed: Deployment) -> bool:
    owners = projects_of(deployed.app, [part.site for part in deployed.parts])
    return not set(projects).isdisjoint(owners)


def history_start(conf: cfg.ConfigOpts) -> float:
    return time.time() - conf.applications.history_days * DAY_SECONDS


def choices_for(
    conf: cfg.ConfigOpts, database: Database, app: App, sites: Sequence[Site]
) -> list[Choice]:
    projects = None if conf.applications.share_history else projects_of(app, sites)
    with database.reading() as connection:
        return applications.choices(connection, history_start(conf), app.type, projects)


def decide(conf: cfg.ConfigOpts, app: App, choices: Sequence[Choice]) -> Match:
    if app.strategy:
        return Match(strategies.spell(app.strategy), "named", "the operator chose it")
    default = conf.applications.default_strategy
    return ChoiceMatcher(choices).match(
        app, random.choice(strategies.NAMES) if default == "random" else default
    )


def plan(
    app: App,
    sites: Sequence[Site],
    match: Match,
    earlier: Deployment | None = None,
    digest: str = "",
    refused: Mapping[str, int] | None = None,
) -> Deployment:
    """refused has, by site, how many replicas had a host when Nova found none for the next."""
    weights = app.strategy or strategies.parse(match.strategy)
    rooms = {name: ReplicaLimit(count, REFUSED) for name, count in (refused or {}).items()}
    sites = [
        dataclasses.replace(site, free_on_hosts=rooms.get(site.name, site.free_on_hosts))
        for site in (deployment.vacated(sites, earlier) if earlier else sites)
    ]
    placements = planning.plan(app, sites, weights)
    parts = deployment.parts_for(app, placements, earlier.parts if earlier else [])
    return Deployment(app, weights, f"{match.step}: {match.reason}", digest, parts)
