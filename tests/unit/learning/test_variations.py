import dataclasses

import numpy as np
import pytest

from kdqn_daemon.learning import variations
from kdqn_daemon.simulation import workload


@pytest.mark.parametrize("seed", range(4))
def test_a_prolonged_trace_repeats_its_stretch_for_new_projects(seed):
    trace = workload.generate(seed, hosts=8, days=1).trace
    since, last = trace.start[len(trace) // 2], trace.start[-1]
    longer = variations.prolonged(trace, since, 2.5 * (last - since), np.random.default_rng(seed))
    first, added = longer.take(longer.start <= last), longer.take(longer.start > last)
    assert len(added) == 2 * (trace.start >= since).sum()
    assert (np.diff(longer.start) >= 0).all()
    assert set(first.project) & set(added.project) <= {""}
    ended = np.isfinite(trace.end)
    assert (first.end[ended] == trace.end[ended]).all()
    assert np.isfinite(longer.end).all()
    assert (first.end[~ended] > last).all()


def test_variations_need_more_memory_but_no_larger_flavor():
    case = workload.generate(1, hosts=8, days=1)
    size = case.trace.size.copy()
    size[:, 1] = size[:, 0] * np.where(np.arange(len(size)) % 50, 2048, 8192)
    case = dataclasses.replace(case, trace=dataclasses.replace(case.trace, size=size))
    clouds = variations.Variations(case)
    drawn = [clouds.draw(np.random.default_rng(n), 0, 86400, 8, 0.7) for n in range(8)]
    cpu, ram = np.concatenate([cloud.trace.size[:, :2] for cloud in drawn]).T
    assert set(ram / cpu) == {2048, 8192}
    assert ram.max() <= size[:, 1].max()
    assert (ram / cpu == 8192).mean() > 0.04
