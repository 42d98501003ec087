import argparse
import os
from typing import Any

from kdqn_daemon.cli import base, case_arguments
from kdqn_daemon.cli.case_arguments import between
from kdqn_daemon.errors import KdqnError


class Train(base.Lister):
    """Train a model on a trace, starting from --model, and validate it on the last fifth.

    It prints each strategy's validation loss; lower is better. Only the changes that clearly help,
    and make no strategy worse, are kept. If there are none, the starting model is written.

    Example:
      kdqn train --fleet fleet.csv --trace trace.csv --out site.npz
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        case_arguments.add_case(parser)
        parser.add_argument("--out", required=True, metavar="FILE", help="the model to write")
        case_arguments.add_seed(parser, "the same seed gives the same model")
        parser.add_argument(
            "--effort",
            type=between(float, 0.001, 100),
            default=1.0,
            help="scales the work and the time (default: 1)",
        )
        parser.add_argument(
            "--generated",
            type=between(int, 0, 10_000),
            default=0,
            metavar="COUNT",
            help="also learn from this many made-up clouds",
        )
        parser.add_argument("--from-scratch", action="store_true", help="start from random weights")

    def take_action(self, args: argparse.Namespace) -> Any:
        if args.from_scratch and args.model:
            raise KdqnError("Give --model or --from-scratch, not both")
        from kdqn_daemon.files import text
        from kdqn_daemon.learning import train
        from kdqn_daemon.learning.settings import Settings
        from kdqn_daemon.placement.model import Model

        start = None if args.from_scratch else Model.load(args.model)
        case = case_arguments.read_case(args)
        settings = Settings(
            seed=args.seed,
            effort=args.effort,
            generated=args.generated,
            threads=min(len(os.sched_getaffinity(0)), 8),
            show_progress=True,
        )
        if os.path.isdir(args.out):
            raise KdqnError(f"Cannot write {args.out}: it is a folder")
        with text.replacing(args.out, private=False) as scratch:  # fails before the work
            result = train.train(case, start, settings)
            result.model.save(scratch)
        rows = [[s, round(loss, 3), round(result.after[s], 3)] for s, loss in result.before.items()]
        return ["strategy", "loss_before", "loss_after"], rows
