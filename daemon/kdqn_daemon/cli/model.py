import argparse
import datetime
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import base
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from kdqn_daemon.store.database import Database


def _database(args: argparse.Namespace) -> "Database":
    from kdqn_daemon.store.database import Database

    return Database(base.load_config(args))


class List(base.Lister):
    """List the models that the daemon has trained, newest first.

    gain is how much lower a model's loss was than its rival's, on history that it did not train
    on. With none in use, the configured model serves.

    Example:
      kdqn model list
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.store import models

        with _database(args).reading() as connection:
            entries, in_use = models.entries(connection), models.in_use(connection)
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
        from kdqn_daemon.store import models

        with _database(args).writing() as connection:
            won = {entry.fingerprint: entry.won for entry in models.entries(connection)}
            if args.model not in won:
                raise KdqnError(f"There is no model {args.model!r}; see kdqn model list")
            if not won[args.model] and not args.force:
                raise KdqnError(f"Model {args.model} did not beat its rival; --force promotes it")
            models.promote(connection, args.model)
        print(f"Model {args.model} is in use", file=self.app.stdout)


class Rollback(base.Command):
    """Undo the latest promotion, on every daemon. Repeat it to go further back.

    Example:
      kdqn model rollback
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.store import models

        with _database(args).writing() as connection:
            models.roll_back(connection)
            in_use = models.in_use(connection)
        name = f"Model {in_use}" if in_use else "The configured model"
        print(f"{name} is in use", file=self.app.stdout)
