import dataclasses

import numpy as np
import pytest

from kdqn_daemon.simulation import actual, cases, replay, rules, workload


def recorded(seed):
    """Return a case whose host column is what a fixed rule chose, and that rule's outcome."""
    case = dataclasses.replace(workload.generate(seed, hosts=5, days=0.4, load=1.2), takeover=0)
    outcome = replay.replay(case, rules.Fixed(case, rules.STOCK))
    names = cases.objects([*(host.name for host in case.fleet), ""])
    trace = dataclasses.replace(case.trace, host=names[outcome.placed])
    return dataclasses.replace(case, trace=trace), outcome


@pytest.mark.parametrize("seed", range(3))
def test_recorded_hosts_give_the_figures_of_the_replay_that_chose_them(seed):
    case, replayed = recorded(seed)
    really = actual.outcome(case)
    assert really.times == replayed.times
    assert np.allclose(really.samples, replayed.samples, rtol=1e-4)
    assert really.metrics.rejected_pct == pytest.approx(replayed.metrics.rejected_pct)


def test_nothing_is_sampled_if_many_ran_on_a_host_that_is_gone():
    case, _ = recorded(0)
    assert not actual.outcome(dataclasses.replace(case, fleet=case.fleet[2:])).samples
