import argparse
import datetime
from typing import Any

from kdqn_daemon.cli import base


class List(base.Lister):
    """List the models that the daemon has trained, newest first.

    gain is how much lower a model's loss was than its rival's, on history that it did not train
    on. With none in use, the configured model serves.

    Example:
      kdqn model list
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import models

        entries, in_use = models.listing(base.load_config(args))
        columns = ["model", "created", "trained_on", "judged_on", "rival", "gain", "won", "in_use"]
        return columns, [
            [
                each.fingerprint,
                datetime.datetime.fromtimestamp(int(each.created), datetime.UTC).isoformat(),
                *(each.trained_on, each.judged_on, each.rival, round(each.gain, 3), each.won),
                each.fingerprint == in_use,
            ]
            for each in entries
        ]


class Promote(base.Command):
    """Have every daemon serve a trained model, within seconds and without a restart.

    Example:
      kdqn model promote 3fa85f645717
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("model", metavar="MODEL", help="as kdqn model list shows it")
        parser.add_argument("--force", action="store_true", help="even if it did not win")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import models

        models.promote(base.load_config(args), args.model, args.force)
        print(f"Model {args.model} is in use", file=self.app.stdout)


class Rollback(base.Command):
    """Undo the latest promotion, on every daemon. Repeat it to go further back.

    Example:
      kdqn model rollback
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import models

        in_use = models.roll_back(base.load_config(args))
        name = f"Model {in_use}" if in_use else "The configured model"
        print(f"{name} is in use", file=self.app.stdout)
