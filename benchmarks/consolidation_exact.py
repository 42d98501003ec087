"""The hosts that a plan frees on small clouds with zones and groups, beside an exact solver.

python -m benchmarks.consolidation_exact [CLOUDS]

Hosts differ in size and draw the same idle watts, so the best plan is the one that frees the most.
The solver gives only an end state, which no order of moves need reach.
"""

import argparse
import functools

import numpy as np
from scipy import optimize

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import planner
from kdqn_daemon.rebalancing.limits import DAY, Limits
from kdqn_daemon.rebalancing.planning_input import PlanningInput

HOSTS = [(16, 64), (24, 48), (32, 64), (32, 128)]  # vCPUs and GiB
FLAVORS = [(1, 2), (2, 4), (2, 16), (4, 4), (4, 16), (6, 8), (8, 32), (12, 12), (16, 32)]
FREELY = Limits(10_000, least_gain=0, headroom_percent=0)
_model = functools.cache(Model.load)


def cloud(seed: int) -> Fleet:
    """It has 6 to 12 hosts in 2 zones, 35 to 75% full. A third of its servers are in groups."""
    random, hosts = np.random.default_rng(seed), []
    for row in range(random.integers(6, 13)):
        vcpus, gib = HOSTS[random.integers(len(HOSTS))]
        size = resources.plain(vcpus, gib * 1024, 1000)
        hosts.append(Host(f"h{row}", f"h{row}", vcpus, size, 100, 300, zone="ab"[row % 2]))
    fleet, wanted = Fleet(hosts), random.uniform(0.35, 0.75) * sum(host.cores for host in hosts)
    while wanted > 0:
        vcpus, gib = FLAVORS[random.integers(len(FLAVORS))]
        server = Server(f"s{len(fleet.servers)}", resources.plain(vcpus, gib * 1024, 0))
        if (group := random.integers(12)) < 4:
            server = server._replace(group=f"g{group}", policy="anti-affinity")
        if len(rows := np.flatnonzero(fit.hosts(fleet, server))):
            fleet.place(server, random.choice(rows), 0, 0.9)
        wanted -= vcpus
    return fleet


def fewest_hosts(fleet: Fleet, zone: str) -> int:
    """The unknowns are whether each server is on each host, and then whether each host is used."""
    hosts = [host for host in fleet.hosts if host.zone == zone]
    residents = [each for host in hosts for each in fleet.servers_on(fleet.row_of[host.uuid])]
    if not residents:
        return 0
    each_host, count = np.eye(len(hosts)), len(residents)
    limits = [([e.size[k] for e in residents], [h.size[k] for h in hosts]) for k in (0, 1)]
    for group in sorted({each.server.group for each in residents} - {""}):
        limits.append(([each.server.group == group for each in residents], [1] * len(hosts)))
    within = [np.hstack([np.kron(taken, each_host), -np.diag(most)]) for taken, most in limits]
    once = np.pad(np.kron(np.eye(count), np.ones(len(hosts))), [(0, 0), (0, len(hosts))])
    result = optimize.milp(
        np.repeat([0, 1], [count * len(hosts), len(hosts)]),
        integrality=1,
        bounds=optimize.Bounds(0, 1),
        constraints=[
            optimize.LinearConstraint(np.vstack(within), ub=0),
            optimize.LinearConstraint(once, 1, 1),
        ],
    )
    return round(result.fun)


def hosts_in_use(seed: int) -> tuple[int, int, int]:
    """Return them at first, after the plan, and at the solver's best."""
    fleet = cloud(seed)
    given = PlanningInput(Lifecycle(fleet, _model()), "energy", 30 * DAY, limits=FREELY)
    after = planner.plan(given, explains=False).draft.fleet
    best = sum(fewest_hosts(fleet, zone) for zone in "ab")
    return int(fleet.in_use.sum()), int(after.in_use.sum()), best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clouds", nargs="?", type=int, default=200)
    before, ours, best = np.transpose([*map(hosts_in_use, range(parser.parse_args().clouds))])
    print(f"As many hosts as the solver in {sum(ours == best)} of {len(ours)} clouds.")
    print(f"Hosts freed: {sum(before - ours)}, and by the solver {sum(before - best)}.")
    print("Seeds that fall short:", *np.flatnonzero(ours > best))


if __name__ == "__main__":
    main()
