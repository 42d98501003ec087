"""What really happened: the figures of a trace's VMs on their recorded hosts."""

import numpy as np

from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Case, Floats
from kdqn_daemon.simulation.replay import Outcome

ELSEWHERE = -2  # it ran, on a host that is not in the fleet
MOST_ELSEWHERE = 0.05  # of the vCPUs; with more, the hosts' figures would mislead


def outcome(case: Case) -> Outcome | None:
    """Return None unless the trace says where VMs went after the takeover."""
    trace, hosts = case.trace, len(case.fleet)
    counted = trace.start >= (case.takeover or 0)
    if case.takeover is None or not (trace.host[counted] != "").any():
        return None
    row_named = {"": REJECTED} | {host.name: row for row, host in enumerate(case.fleet)}
    placed = np.array([row_named.get(name, ELSEWHERE) for name in trace.host])
    capacity, costs, awake = case.capacity, case.running_costs, np.ones(hosts, bool)
    on_a_host = trace.take(placed >= 0)
    rows, vcpus = placed[placed >= 0], trace.size[:, 0]

    def state(moment: float) -> tuple[Floats, Floats]:
        (live,) = ((on_a_host.start <= moment) & (on_a_host.end > moment)).nonzero()
        busy = on_a_host.size[live, 0]
        if case.usage is not None:
            shares = case.usage[int(moment // TICK_SECONDS) % len(case.usage)]
            busy = busy * shares[on_a_host.series[live]]
        sums = [np.bincount(rows[live], part, hosts) for part in (*on_a_host.size[live].T, busy)]
        return np.array(sums[:3], np.float64).T, sums[3].astype(np.float64)

    first = max(trace.start[0], case.takeover) // TICK_SECONDS + 1
    times = np.arange(first * TICK_SECONDS, trace.start[-1], TICK_SECONDS).tolist()
    if vcpus[placed == ELSEWHERE].sum() > MOST_ELSEWHERE * vcpus.sum():
        times = []
    samples = [metrics.sample(capacity, costs, *state(moment), awake) for moment in times]
    rejected = vcpus[counted & (placed == REJECTED)].sum()
    result = metrics.summarise(metrics.total(samples), rejected, vcpus[counted].sum())
    return Outcome(placed, result, times, samples, state(trace.start[-1])[0], [], None)
