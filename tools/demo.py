"""make demo: one made-up workload through Nova's handlers, without and with the plugin."""

import prettytable

from kdqn_daemon.simulation import metrics, replay, workload
from tools import daemon_process, nova_handlers

STRATEGIES = ("auto", "load")


def main() -> None:
    case = workload.generate(seed=1, hosts=24, days=2, load=0.9)
    print(f"{len(case.trace)} VMs on {len(case.fleet)} hosts, through Nova's filters and weighers")
    table = prettytable.PrettyTable(["scheduler", *metrics.Metrics._fields], align="r")
    stock = replay.replay(case, nova_handlers.ThroughNova(case), "stock Nova")
    table.add_row(["stock Nova", *stock.metrics.rounded()])
    explained = ""
    for strategy in STRATEGIES:
        with daemon_process.running(f"strategy = {strategy}") as daemon:
            policy = nova_handlers.ThroughNova(case, daemon)
            outcome = replay.replay(case, policy, f"kdqn {strategy}")
            table.add_row([f"kdqn {strategy}", *outcome.metrics.rounded()])
            last_server = list(policy.servers.values())[-1]
            explained = explained or daemon.kdqn("explain", last_server).stdout
    print(table)
    print("Lower is better, except for density. kWh and cost count empty hosts as powered down.")
    print(f"\n$ kdqn explain SERVER\n{explained}")


if __name__ == "__main__":
    main()
