"""The compiled copy of a replay, for training. A test holds it equal to simulation/replay.py."""

from typing import Any, NamedTuple

import numba
import numpy as np

from kdqn_daemon.fleet.load import ASSUMED_BUSY
from kdqn_daemon.fleet.residence import AGEING_SECONDS
from kdqn_daemon.learning import kernel_fleet as fleet
from kdqn_daemon.learning import kernel_scoring as scoring
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.lanes import WIDTH, inline, load, store
from kdqn_daemon.placement import feedback
from kdqn_daemon.placement.features import ROW, Summary, Vm
from kdqn_daemon.placement.history import MIX_FLAVORS
from kdqn_daemon.placement.inputs import SURVEY_EVERY
from kdqn_daemon.placement.model import Array, Scorer
from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Floats, Indexes

_smoothed, _next_state = inline(feedback.smoothed), inline(feedback.next_state)


@numba.njit(nogil=True, error_model="numpy")
def _run(
    episode: Episode,
    scorers: tuple[Scorer, ...],
    is_plain: bool,
    scratch: scoring.Scratch,
    exploration_draws: Floats,
    snapshots: Array,
    loads: Floats,
) -> tuple[Indexes, Floats, float, float]:
    table, count = episode.table.copy(), len(episode.start)
    width = table.shape[1]
    own = np.zeros((episode.project.max() + 1, width), np.float32)
    placed = np.full(count, REJECTED)
    live, place_in_live = np.empty(count, np.int64), np.empty(count, np.int64)
    living: Any = np.int64(0)  # a plain 0 would be typed as a constant
    room, shapes = np.empty(WIDTH, np.float32), np.empty((4, MIX_FLAVORS), np.float32)
    state: Any = np.int64(feedback.SLACK)
    scorer = scorers[state]
    starved, changed, rejected, risk = 0.0, -np.inf, -np.inf, 0.0
    crowding = crowded = 0.0
    demand, total, sample = np.zeros(width), np.zeros(8), np.zeros(8)
    first_tick = int(episode.start[0] // TICK_SECONDS) + 1
    tick, gone, aged, busy, until_survey = first_tick, np.int64(0), 0.0, ASSUMED_BUSY, 0
    summary = Summary(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    for vm in range(count):
        now = episode.start[vm]
        while True:
            moment = min(tick * TICK_SECONDS, now)
            for old in episode.leaving_order[gone:]:
                if old >= vm or episode.end[old] > moment:
                    break
                gone += 1
                if placed[old] != REJECTED:
                    crowding += fleet.allocate(table, own, episode, old, placed[old], aged, -1)
                    living -= 1
                    live[place_in_live[old]] = live[living]
                    place_in_live[live[living]] = place_in_live[old]
            if moment == now:
                break
            fleet.count_demand(demand, table, episode, tick, live[:living], placed)
            busy = fleet.measure(table, episode, demand, busy, sample)
            if sample[5]:
                starved = _smoothed(starved, sample[6] / sample[5], TICK_SECONDS)
            if moment >= episode.scored_from:
                total += sample
                crowded += crowding
                risk += scoring.risk(table, episode.flavors, room)
            if tick - first_tick < len(snapshots):
                loads[tick - first_tick] = busy
                for row in range(len(table)):
                    for first in range(0, width, WIDTH):
                        offset = ((tick - first_tick) * len(table) + row) * width + first
                        store(snapshots, offset, load(table, row * width + first))
            tick, until_survey = tick + 1, 0

        if now // AGEING_SECONDS * AGEING_SECONDS != aged:
            aged = now // AGEING_SECONDS * AGEING_SECONDS
            table[ROW.known_cpu : ROW.old_vms + 1] = 0
            for resident in live[:living]:
                fleet.reside(table, episode, resident, placed[resident], aged, 1)
        if until_survey == 0:
            mix = episode.mixes[episode.mix[vm]]
            summary = scoring.survey(table, episode.hosts, busy, mix, shapes, room)
            until_survey = SURVEY_EVERY
            wanted = _next_state(state, now - changed, summary.fullness, starved, now - rejected)
            if wanted != state:
                state, changed, scorer = wanted, now, scorers[wanted]
        until_survey -= 1

        v = episode.vms
        request = Vm(v[vm, 0], v[vm, 1], v[vm, 2], v[vm, 3], v[vm, 4])
        project = own[episode.project[vm]]
        best = scoring.choose(table, project, request, summary, shapes, scorer, is_plain, scratch)
        if best == REJECTED:
            rejected = now if episode.is_possible[vm] else rejected
            continue
        if vm < len(exploration_draws) and exploration_draws[vm] >= 0:
            fitting = np.flatnonzero(scratch.scores[: episode.hosts] > scoring.UNFIT)
            best = fitting[int(exploration_draws[vm] * len(fitting))]
        placed[vm], live[living], place_in_live[vm] = best, vm, living
        living += 1
        crowding += fleet.allocate(table, own, episode, vm, best, aged, 1)
    return placed, total, risk, crowded


class Run(NamedTuple):
    placed: Indexes
    metrics: metrics.Metrics
    vcpu_ticks: float  # the work that was served
    risk_pct: float  # the mean of scoring.risk over the ticks; 0 unless the episode has flavors
    crowded_pct: float  # of the allocated vCPUs; see fleet.allocate
    snapshots: Array  # the host table at each tick after the first arrival, if asked for
    loads: Floats  # the pool's busy share at those ticks


def run(
    episode: Episode, scorer: Scorer | list[Scorer], exploration_draws: Floats | None = None
) -> Run:
    """Replay an episode. Releases the global lock, so threads run side by side.

    A list of scorers has one for each state of the feedback, which then picks among them.

    With exploration_draws it explores, and keeps snapshots. A draw that is not negative picks among
    the hosts that fit, from 0 for the first to just under 1 for the last.
    """
    first, last = episode.start[[0, -1]] / TICK_SECONDS
    ticks = max(int(np.ceil(last) - np.floor(first)) - 1, 0)  # strictly between the two
    snapshots = np.zeros(
        (0 if exploration_draws is None else ticks, *episode.table.shape), np.float32
    )
    loads, exploration_draws = (
        np.zeros(len(snapshots)),
        np.zeros(0) if exploration_draws is None else exploration_draws,
    )
    scorers = scorer if isinstance(scorer, list) else [scorer] * len(feedback.STATES)
    is_plain, scratch = (
        all(map(scoring.is_plain, scorers)),
        scoring.Scratch.for_table(episode.table),
    )
    placed, total, risk, crowded = _run(
        episode, tuple(scorers), is_plain, scratch, exploration_draws, snapshots, loads
    )
    vcpus = np.where(episode.start >= episode.scored_from, episode.vms[:, 0], 0)
    sample = metrics.Sample(*total)
    result = metrics.summarise(sample, vcpus[placed == REJECTED].sum(), vcpus.sum())
    shares = 100 * risk / max(sample.ticks, 1), 100 * crowded / max(sample.allocated, 1)
    return Run(placed, result, sample.allocated, *shares, snapshots, loads)
