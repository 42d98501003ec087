import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments, cloud_arguments
from nova_kdqn import names

# A table starts with what placement alone gives. Other formats keep their order, for scripts.
LEADING = ("rejected_pct", "rejected_vms", "powered_kwh", "starved_pct", "imbalance", "empty_hosts")


class Compare(base.Lister):
    """Replay a trace as stock Nova, and with placement, moves and sleep, beside what happened.

    An export is replayed from where its VMs really were. powered_kwh is the energy really used; kwh
    and cost count empty hosts as powered down, which placement alone does not do. The rows
    with moves and sleep are for auto, or else for the first strategy.

    Examples:
      kdqn compare --export history
      kdqn compare --fleet fleet.csv --trace trace.csv --strategy auto --strategy energy
      kdqn compare --export history --all
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        case_arguments.add_case(parser)
        case_arguments.add_takeover(parser)
        parser.add_argument(
            "--strategy",
            action="append",
            help=f"may be repeated (default: auto); {case_arguments.STRATEGY_HELP}",
        )
        parser.add_argument(
            "--all", action="store_true", help="also the fixed rules, and by default every strategy"
        )
        case_arguments.add_budgets(parser)
        case_arguments.add_terms(parser)
        case_arguments.add_seed(parser, "orders the hosts for the strategies, which breaks ties")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.report import answer, gains, steps
        from kdqn_daemon.simulation import actual, figures, rules
        from kdqn_daemon.simulation.runs import Run

        wanted = args.strategy or (names.STRATEGIES if args.all else ["auto"])
        chosen = {name: case_arguments.strategy(name) for name in wanted}
        model, case = Model.load(args.model), case_arguments.read_case(args, take_over=True)
        first, terms = (
            "auto" if "auto" in chosen else next(iter(chosen)),
            case_arguments.terms(args),
        )
        ours = {f"kdqn {name}": Run(each, seed=args.seed) for name, each in chosen.items()}
        fixed = {name: Run(name) for name in (rules.RULES if args.all else [rules.STOCK])}
        outcomes, moved, sleep = steps.replayed(
            case, model, ours[f"kdqn {first}"], args.moves_per_day, terms, (ours | fixed).values()
        )
        runs = {gains.REALLY: really} if (really := actual.outcome(case)) else {}
        runs |= {name: outcomes[run] for name, run in ours.items()}
        runs |= {f"kdqn {first}, {budget} moves a day": run for budget, run in moved.items()}
        if sleep:
            runs[f"kdqn {first}, {sleep.budget} moves a day, sleep"] = sleep.outcome
        runs |= {name: outcomes[run] for name, run in fixed.items()}

        reasons = {n: why for run in runs.values() for n, why in figures.unknown(case, run).items()}
        cloud_arguments.tell([*figures.assumptions(case), *figures.remarks(reasons)])
        rows = {name: figures.to_compare(case, run) for name, run in runs.items()}
        for name, run in runs.items() if moved else ():
            rows[name]["moves_per_day"] = None if run is really else steps.moves_a_day(run)
        for name, run in runs.items() if sleep else ():
            rows[name] |= steps.saving(case, runs[rules.STOCK], run, terms)
        columns = list(rows[rules.STOCK])
        if args.formatter == "table":
            comparison = gains.Comparison(runs[rules.STOCK], runs[f"kdqn {first}"], really)
            lines = gains.headline(case, comparison, first)
            if sleep and (found := answer.ladder(case, comparison, moved, sleep, first)):
                lines.append("Each step includes those above it. Beside stock Nova, the cloud with")
                lines += [f"  {s.title.lower()} {answer.in_words(s, found[0])}" for s in found[1:]]
                lines += steps.notes(sleep)
            lines.append("Below, kwh and cost are what they would be if empty hosts were off.")
            print("\n".join(lines), file=self.app.stdout)
            columns = list(dict.fromkeys([*LEADING, *columns]))
        return ["policy", *columns], [[name, *map(row.get, columns)] for name, row in rows.items()]
