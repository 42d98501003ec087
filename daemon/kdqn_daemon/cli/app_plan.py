"""kdqn app plan and deploy"""

import argparse
import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from kdqn_daemon.apps import strategies
from kdqn_daemon.cli import app_manage, base
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from kdqn_daemon.apps.application import App
    from kdqn_daemon.apps.sites import Site
    from kdqn_daemon.cloud.clouds import Clouds

LOG = logging.getLogger(__name__)


class Plan(base.Lister):
    """Show where an application would run, and each site's share of its requests.

    It changes nothing, and needs neither a cloud nor a daemon.

    Example:
      kdqn app plan etc/kdqn/examples/app.yaml --sites etc/kdqn/examples/sites.yaml --strategy cost
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_inputs(parser)

    def take_action(self, args: argparse.Namespace) -> app_manage.Rows:
        from kdqn_daemon.actions import app_planning
        from kdqn_daemon.apps import objectives
        from kdqn_daemon.cloud.clouds import Clouds
        from kdqn_daemon.store import applications
        from kdqn_daemon.store.database import Database, DatabaseError

        conf = base.load_config(args)
        app, listed = _read_inputs(args)
        sites = _reachable(Clouds(), listed, app)
        database, choices, earlier = Database(conf), [], None
        try:
            choices = app_planning.choices_for(conf, database, app, sites)
            with database.reading() as connection:
                earlier = applications.find(connection, app.name)
        except DatabaseError as error:
            # With no configuration there is no daemon, so a missing database is no news.
            (LOG.warning if conf.config_file else LOG.debug)("Planning with no history: %s", error)
        plan = app_planning.plan(app, sites, app_planning.decide(conf, app, choices), earlier)
        shares, strategy = plan.planned_shares(), strategies.spell(plan.weights)
        rows = [
            {
                "site": part.site.name,
                "replicas": part.replicas,
                "share": round(shares[part.site.name], 4),
                "price_per_hour": round(
                    part.replicas * objectives.price_per_hour(app, part.site), 4
                ),
                "watts": round(part.replicas * objectives.watts(app, part.site), 1),
                "reason": part.reason,
                "strategy": strategy,
                "decided_by": plan.decided_by,
            }
            for part in plan.wanted()
        ]
        return list(rows[0]), [list(row.values()) for row in rows]


class Deploy(app_manage.RolloutCommand):
    """Plan an application, and build a Heat stack at each chosen site.

    Run it again to resume after a failure. If the files or the strategy have changed, or Nova
    found no host, it plans anew, and deletes dropped sites' stacks once the others are complete.

    Example:
      kdqn app deploy shop.yaml --sites sites.yaml --strategy cost=2,sla=1
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_inputs(parser)
        parser.add_argument("--replan", action="store_true", help="even if nothing has changed")
        app_manage.add_timeout(parser)

    def take_action(self, args: argparse.Namespace) -> app_manage.Rows:
        from kdqn_daemon.actions import app_planning, app_rollout
        from kdqn_daemon.cloud import app_stacks
        from kdqn_daemon.cloud.clouds import Clouds
        from kdqn_daemon.store import applications
        from kdqn_daemon.store.database import Database

        conf = base.load_config(args)
        app, listed = _read_inputs(args)
        if not app.template:
            raise KdqnError(f"{args.app}: heat.template is required to deploy")
        template = app_stacks.read_template(app.template, app.group)
        database, clouds = Database(conf), Clouds()
        with database.reading() as connection:
            deployment = earlier = applications.find(connection, app.name)
        if earlier and earlier.app.name != app.name:  # MariaDB ignores letter case
            raise KdqnError(f"The name {app.name} is taken, by {earlier.app.name}")
        digest = app_stacks.digest(vars(app), [vars(site) for site in listed])
        is_new = earlier is None or earlier.digest != digest or args.replan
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
        app_rollout.Rollout(database, clouds, deployment, args.timeout).deploy(template)
        return self.report(deployment)


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("app", type=Path, help="the application, in YAML")
    parser.add_argument("--sites", type=Path, required=True, metavar="YAML", help="the sites")
    parser.add_argument(
        "--strategy",
        help="cost, load, energy, sla, auto (an even mix) or a mix such as cost=2,sla=1 "
        "(default: the application's own, or else one matched from history)",
    )
    base.add_config_file(parser)


def _read_inputs(args: argparse.Namespace) -> tuple["App", list["Site"]]:
    from kdqn_daemon.apps import application, sites

    app = application.read_app(args.app)
    if args.strategy is not None:
        try:
            app = dataclasses.replace(app, strategy=strategies.parse(args.strategy))
        except ValueError as error:
            raise KdqnError(f"--strategy: {error}") from None
    return app, sites.read_sites(args.sites)


def _reachable(clouds: "Clouds", listed: list["Site"], app: "App") -> list["Site"]:
    from kdqn_daemon.collector import sites

    usable, skipped = sites.read_all(clouds, listed, app)
    for name, why in skipped.items():
        LOG.warning("Skipping the site %s: %s", name, why)
    if not usable:
        raise KdqnError("No site can be reached")
    return usable
