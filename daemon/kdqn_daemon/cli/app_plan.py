"""kdqn app plan and deploy"""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from kdqn_daemon.apps import strategies
from kdqn_daemon.cli import app_manage, backends, base
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from kdqn_daemon.apps.application import App
    from kdqn_daemon.apps.sites import Site


class PlanApp(base.Lister):
    """Show where an application would run, and each site's share of its requests.

    It changes nothing, and needs neither a cloud nor a daemon.

    Example:
      kdqn app plan etc/kdqn/examples/app.yaml --sites etc/kdqn/examples/sites.yaml --strategy cost
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_inputs(parser)

    def take_action(self, args: argparse.Namespace) -> app_manage.Rows:
        from kdqn_daemon.actions import applications
        from kdqn_daemon.apps import objectives

        conf, (app, listed) = base.load_config(args), _read_inputs(args)
        plan = applications.plan(conf, app, listed)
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
        base.add_reason(parser)

    def take_action(self, args: argparse.Namespace) -> app_manage.Rows:
        from kdqn_daemon.actions import applications
        from kdqn_daemon.cloud import app_stacks

        app, listed = _read_inputs(args)
        if not app.template:
            raise KdqnError(f"{args.app}: heat.template is required to deploy")
        template = app_stacks.read_template(app.template, app.group)
        with backends.recording(args, "app deploy", f"name {app.name}") as caller:
            waits, replans = args.timeout, args.replan
            return self.report(
                applications.deploy(caller.conf, app, listed, template, waits, replans)
            )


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
