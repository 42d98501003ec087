"""make demo: one made-up workload through Nova's handlers, without and with the plugin."""

import prettytable

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.report import content, page
from kdqn_daemon.simulation import metrics, replay, workload
from kdqn_daemon.simulation.cases import Floats
from tools import daemon_process, nova_handlers

REPORT = "out/report.html"


class _NotingGoals(nova_handlers.ThroughNova):
    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.goals: list[Goal] = []

    def measured(self, busy_cores: Floats, now: float) -> None:
        super().measured(busy_cores, now)
        self.goals.append(Goal(**self.daemon.call("goal")["goal"]))


def main() -> None:
    case = workload.generate(seed=1, hosts=30, days=2, load=0.9)
    print(f"{len(case.trace)} VMs on {len(case.fleet)} hosts, through Nova's filters and weighers")
    stock = replay.replay(case, nova_handlers.ThroughNova(case), "stock Nova")
    with daemon_process.running() as daemon:
        policy = _NotingGoals(case, daemon)
        ours = replay.replay(case, policy, "with the plugin")
        explained = daemon.kdqn("explain", list(policy.servers.values())[-1])
        model = daemon.call("status")["model"]
    explained.check_returncode()

    table = prettytable.PrettyTable(["scheduler", *metrics.Metrics._fields], align="r")
    table.add_row(["stock Nova", *stock.metrics.rounded()])
    table.add_row(["kdqn auto", *ours.metrics.rounded()])
    print(table)
    print("Lower is better, except for density. kWh and cost count empty hosts as powered down.")
    print(f"\n$ kdqn explain SERVER\n{explained.stdout}")
    comparison = content.Comparison(stock, ours)
    page.write(REPORT, content.of_outcomes(case, comparison, policy.goals, "auto", model))
    print(f"Wrote {REPORT}")


if __name__ == "__main__":
    main()
