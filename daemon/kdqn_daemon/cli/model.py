import argparse
import datetime
from typing import Any

from kdqn_daemon.cli import backends, base


class List(base.Lister):
    """List the models that the daemon has trained, newest first.

    gain is how much lower a model's loss was than its rival's, on history that it did not train
    on. With none in use, the configured model serves.

    Example:
      kdqn model list
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import models

        entries = backends.of_daemon(args).call(models.listing)
        columns = ["model", "created", "trained_on", "judged_on", "rival", "gain", "won", "in_use"]
        return columns, [
            [
                each.fingerprint,
                datetime.datetime.fromtimestamp(int(each.created), datetime.UTC).isoformat(),
                *(each.trained_on, each.judged_on, each.rival, round(each.gain, 3), each.won),
                each.in_use,
            ]
            for each in entries
        ]


class Promote(base.Order):
    """Have every daemon serve a trained model, within seconds and without a restart.

    Example:
      kdqn model promote 3fa85f645717
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("model", metavar="MODEL", help="as kdqn model list shows it")
        parser.add_argument("--force", action="store_true", help="even if it did not win")
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import models

        entry = backends.of_daemon(args).call(models.promote, args.model, args.force)
        print(entry.outcome, file=self.app.stdout)


class Rollback(base.Order):
    """Undo the latest promotion, on every daemon. Repeat it to go further back.

    Example:
      kdqn model rollback
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import models

        print(backends.of_daemon(args).call(models.roll_back).outcome, file=self.app.stdout)
