import dataclasses

import numpy as np
import pytest

from kdqn_daemon.learning import curriculum, variations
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


def test_wide_variations_need_more_memory_but_no_larger_flavor():
    case = workload.generate(1, hosts=8, days=1)
    size = case.trace.size.copy()
    size[:, 1] = size[:, 0] * np.where(np.arange(len(size)) % 50, 2048, 8192)
    case = dataclasses.replace(case, trace=dataclasses.replace(case.trace, size=size))
    heavy_shares = []
    for kind in (variations.Variations, variations.WideVariations):
        drawn = [kind(case).draw(np.random.default_rng(n), 0, 86400, 8, 0.7) for n in range(8)]
        cpu, ram = np.concatenate([episode.vms[:, :2] for episode in drawn]).T
        assert set(ram / cpu) == {2048, 8192}
        assert ram.max() <= size[:, 1].max()
        heavy_shares.append((ram / cpu == 8192).mean())
    assert heavy_shares[1] > heavy_shares[0] + 0.02


@pytest.mark.parametrize(("seconds", "gap"), [(30, 0), (3600, 0), (3600, 60 * 86400)])
def test_a_brief_or_broken_trace_gives_wide_episodes(seconds, gap):
    case = workload.generate(1, hosts=8, days=1)
    start = np.linspace(0, seconds, 30) + gap * (np.arange(30) // 10)
    trace = dataclasses.replace(case.trace.take(slice(30)), start=start, end=start + 50)
    learned, held, random = (
        curriculum.EpisodeSet(),
        curriculum.EpisodeSet(),
        np.random.default_rng(0),
    )
    curriculum.add_wide(learned, held, dataclasses.replace(case, trace=trace), range(6), random)
    assert (len(learned.wide), len(held.wide)) == (6, 2)
    assert all(len(episode.start) for episode in learned.wide + held.wide)
