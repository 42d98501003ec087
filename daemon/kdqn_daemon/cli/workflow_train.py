"""kdqn workflow train"""

import argparse
from typing import Any

from kdqn_daemon.cli import base
from kdqn_daemon.errors import KdqnError

EPISODES = {"network": 150_000, "nns": 20_000}


class Train(base.Lister):
    """Train a workflow scheduler, and print its learning curve.

    Workflows and nodes that you do not give are generated. The curve is the makespan over
    HEFT's: on your workflows, or else on generated ones that are not trained on. With only
    --method and --out, this rebuilds the shipped model.

    Example:
      kdqn workflow train survey.xml --nodes nodes.csv --episodes 20000 --out survey.npz
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("workflows", nargs="*", metavar="WORKFLOW", help="DAX or WfFormat")
        parser.add_argument("--nodes", metavar="FILE", help="CSV: node,cores[,speed][,bandwidth]")
        parser.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
        parser.add_argument(
            "--method",
            choices=list(EPISODES),
            default="network",
            help="the pair-scoring network (default), or NNS as published",
        )
        defaults = ", ".join(f"{count} for {method}" for method, count in EPISODES.items())
        parser.add_argument("--episodes", type=int, metavar="N", help=f"default: {defaults}")
        parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon import progress
        from kdqn_daemon.files import text
        from kdqn_daemon.workflows import (
            curriculum,
            generate,
            network,
            nns,
            nns_training,
            nodes,
            reading,
            training,
        )

        episodes = EPISODES[args.method] if args.episodes is None else args.episodes
        if episodes < 1 or args.seed < 0:
            raise KdqnError("--episodes must be at least 1, and --seed at least 0")
        workflows = [reading.read_workflow(path) for path in args.workflows]
        machines = nodes.read_nodes(args.nodes) if args.nodes else []
        agent: Any
        run: Any
        if args.method == "nns":
            count = len(machines) or nns.PAPER_NODES
            problems = curriculum.Curriculum(
                workflows, machines, count, nns.PAPER_TASKS, generate.random_workflow
            )
            agent, run = nns, nns_training.train(problems.draw, count, episodes, args.seed)
        else:
            problems = curriculum.Curriculum(workflows, machines)
            settings = training.FOR_FEW_WORKFLOWS if workflows else training.Settings()
            agent, run = network, training.train(problems.draw, episodes, args.seed, settings)

        about = {"episodes": episodes, "seed": args.seed, "generated": not workflows}
        curve = curriculum.learning_curve(run, episodes, problems.exam(), agent.schedule)
        with text.replacing(args.out, private=False) as scratch:  # fails before the work
            points = list(progress.track(curve, "Training", unit="tenth"))
            agent.save(scratch, points[-1][1], about)
        rows = [(point.episodes, round(point.over_heft, 4)) for point, _ in points]
        return curriculum.Point._fields, rows
