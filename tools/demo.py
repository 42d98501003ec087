"""make demo: stock Nova spreads a made-up cloud, and kdqn takes it over, step by step."""

import dataclasses

import numpy as np
import prettytable
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing.limits import DAY, Limits
from kdqn_daemon.report import answer, content, page, steps
from kdqn_daemon.simulation import cases, replay, workload
from kdqn_daemon.simulation.cases import Case
from tools import daemon_process, nova_handlers

REPORT, STRATEGY, PRICE_PER_KWH = "out/report.html", "auto", 0.25
HOSTS, DAYS_BEFORE, DAYS_AFTER, PEAK_LOAD = 30, 3, 7, 0.7
# Two generations of host in each of three zones, at Nova's default of four vCPUs a core.
HOST_TYPES = [
    Host("", "", cores, resources.plain(4 * cores, gb * 1024, 4000), idle, peak, zone=zone)
    for zone in ("zone-a", "zone-b", "zone-c")
    for cores, gb, idle, peak in ((24, 256, 120, 350), (32, 256, 110, 400))
]
# vCPUs, GiB of memory, GB of disk, and the share of the requests
FLAVORS = np.array(
    [
        (1, 2, 20, 0.2),
        (2, 4, 40, 0.3),
        (2, 8, 40, 0.15),
        (4, 8, 80, 0.15),
        (4, 16, 80, 0.1),
        (8, 32, 160, 0.07),
        (16, 64, 160, 0.03),
    ]
)


def spread_by_nova() -> Case:
    """Return a cloud whose first days were placed by Nova's own filters and weighers."""
    flavors, days = (FLAVORS[:, :3] * [1, 1024, 1], FLAVORS[:, 3]), DAYS_BEFORE + DAYS_AFTER
    case = workload.populated(
        np.random.default_rng(0), HOST_TYPES, flavors, hosts=HOSTS, days=days, load=PEAK_LOAD
    )
    before = case.trace.start < DAYS_BEFORE * DAY
    past = dataclasses.replace(case, trace=case.trace.take(before))
    rows = replay.replay(past, nova_handlers.ThroughNova(past)).placed
    names = {cases.REJECTED: ""} | {row: host.name for row, host in enumerate(case.fleet)}
    hosts = case.trace.host.copy()
    hosts[before] = [names[row] for row in rows]
    trace = dataclasses.replace(case.trace, host=hosts)
    return dataclasses.replace(case, trace=trace, takeover=DAYS_BEFORE * DAY)


def running_at_takeover(case: Case) -> NDArray[np.bool_]:
    return (case.trace.host != "") & (case.trace.end > DAYS_BEFORE * DAY)


def first_boot(case: Case) -> str:
    """Place the next server through Nova's handlers, the plugin and a daemon, and explain it."""
    chosen = running_at_takeover(case)
    chosen[np.searchsorted(case.trace.start, DAYS_BEFORE * DAY)] = True
    trace = case.trace.take(chosen)
    start = np.maximum(trace.start, trace.start[-1] - 1)  # or it would sit through every tick
    moment = Case(case.fleet, dataclasses.replace(trace, start=start), takeover=start[-1])
    with daemon_process.running() as daemon:
        policy = nova_handlers.ThroughNova(moment, daemon)
        replay.replay(moment, policy)
        explained = daemon.kdqn("explain", list(policy.servers.values())[-1])
    explained.check_returncode()
    return explained.stdout


def step_table(case: Case, report: content.Report) -> prettytable.PrettyTable:
    assert report.comparison and report.sleep
    found = answer.ladder(case, report.comparison, report.moved, report.sleep, STRATEGY)
    rows = answer.table(found)
    table = prettytable.PrettyTable(list(rows[0]), align="r")
    table.add_rows([list(row.values()) for row in rows])
    return table


def main() -> None:
    case = spread_by_nova()
    running = case.trace.take(running_at_takeover(case))
    full = running.size[:, 0].sum() / case.capacity[:, 0].sum()
    print(
        "This cloud and its workload are generated.\n"
        f"After {DAYS_BEFORE} days of stock Nova, {len(running)} VMs take {full:.0%} of the vCPUs, "
        f"on {len(set(running.host))} of {HOSTS} hosts.\n"
        f"kdqn takes over. Its first boot goes through Nova's handlers and a real daemon:\n"
    )
    print(f"$ kdqn explain SERVER\n{first_boot(case)}")

    terms = steps.Terms(price_per_kwh=PRICE_PER_KWH)
    budgets = [Limits.moves_per_day]
    report = content.of_replay(case, Model.load(None), STRATEGY, STRATEGY, budgets, terms)
    print(f"The next {DAYS_AFTER} days, replayed. Each step includes those above it.")
    print(step_table(case, report))
    print("A VM that is not rejected uses energy, and so does an empty host until it sleeps.")
    print(f"A kWh costs {PRICE_PER_KWH}.")
    report.source += ", all generated"
    page.write(REPORT, report)
    print(f"Wrote {REPORT}. For your own cloud, run kdqn export and kdqn report.")


if __name__ == "__main__":
    main()
