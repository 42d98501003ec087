"""kdqn app list, show and delete"""

import argparse
from typing import TYPE_CHECKING, Any

from kdqn_daemon.apps import strategies
from kdqn_daemon.cli import backends, base

if TYPE_CHECKING:
    from kdqn_daemon.apps.deployment import Deployment

Rows = tuple[list[str], list[list[Any]]]


class RolloutCommand(base.Lister):
    def report(self, deployment: "Deployment") -> Rows:
        """The stacks, as rows. The command fails if any is not as it should be."""
        self.faults += [
            f"{part.site.name}: {part.detail}" for part in deployment.parts if part.detail
        ]
        if self.faults:
            self.faults.append("Run the same command again to resume.")
        rows = [
            [each.site.name, each.replicas, each.state, each.stack] for each in deployment.parts
        ]
        return ["site", "replicas", "state", "stack"], rows


class List(base.Lister):
    """List the deployed applications.

    Example:
      kdqn app list
    """

    def take_action(self, args: argparse.Namespace) -> Rows:
        from kdqn_daemon.actions import applications

        deployments = applications.listing(base.load_config(args))
        rows = [
            [
                each.app.name,
                each.app.type,
                each.state(),
                strategies.spell(each.weights),
                ", ".join(f"{part.site.name}: {part.replicas}" for part in each.parts),
                each.decided_by,
            ]
            for each in deployments
        ]
        return ["name", "type", "state", "strategy", "replicas", "decided_by"], rows


class Show(base.Lister):
    """Show an application's stacks, with the serving replicas and shares that the daemon sees.

    Example:
      kdqn app show shop -f json
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", help="as in kdqn app list")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Rows:
        from kdqn_daemon.actions import applications

        conf, rows = base.load_config(args), []
        serving = applications.serving(conf, args.name)
        for part in applications.find(conf, args.name).parts:
            now = serving.get(part.site.name, (None, None))
            reason = part.detail or part.reason
            rows.append([part.site.name, part.replicas, *now, part.state, part.stack, reason])
        return ["site", "replicas", "serving", "share", "state", "stack", "reason"], rows


class Delete(RolloutCommand):
    """Delete an application's stacks, and then its record. It lists any stack that is left.

    Example:
      kdqn app delete shop
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", help="as in kdqn app list")
        parser.add_argument(
            "--forget",
            action="store_true",
            help="drop the record even if stacks are left, as when a cloud is gone for good",
        )
        add_timeout(parser)
        base.add_reason(parser)
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Rows:
        from kdqn_daemon.actions import applications

        with backends.recording(args, "app delete", f"name {args.name}") as caller:
            left = applications.delete(caller.conf, args.name, args.timeout, args.forget)
            rows = self.report(left)
            if args.forget:
                self.faults.clear()
        return rows


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=int,
        default=1800,
        metavar="SECONDS",
        help="how long to wait for Heat (default: %(default)s)",
    )
