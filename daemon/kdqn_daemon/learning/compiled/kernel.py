"""The compiled copy of a replay, for training. A test holds it equal to simulation/replay.py."""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon import compiling
from kdqn_daemon.fleet.load import ASSUMED_BUSY
from kdqn_daemon.fleet.residence import AGEING_SECONDS
from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.learning.compiled import fleet, room, scoring
from kdqn_daemon.learning.compiled.lanes import WIDTH, inline, load, store
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement import features, feedback
from kdqn_daemon.placement.features import CONTEXT, ROW, Summary
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import Goal, of_strategy
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.placement.inputs import survey_interval
from kdqn_daemon.placement.model import Array, Model, Scorer
from kdqn_daemon.placement.room import EXTRAS
from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Floats, Indexes

_smoothed, _next_state = inline(feedback.smoothed), inline(feedback.next_state)
_room_left, _ROOMS = inline(feedback.room_left), len(feedback.ROOMS)
_settled, _is_growing = inline(feedback.settled), inline(feedback.is_growing)
_survey_interval = inline(survey_interval)
_HERE = Path(__file__).parent
_SOURCES = "learning/compiled/*", "learning/episodes", "placement/*", "fleet/*", "simulation/cases"
_FILES = (path for name in _SOURCES for path in _HERE.parents[1].glob(f"{name}.py"))
_CACHE = compiling.cache_folder(_HERE, _FILES)
_NONE = np.zeros(0, np.float32)
_SPREADING = Scorer(  # as stock Nova does, near enough
    -np.isin(FEATURES, ["cpu_after", "ram_after"]).astype(np.float32),
    *(_NONE.reshape(0, len(FEATURES)), _NONE.reshape(0, len(CONTEXT)), _NONE, _NONE),
)


class Watch(NamedTuple):
    """For a run that explores, and keeps the table as some VMs met it."""

    draws: Floats  # for each VM: negative, or how far along the fleet to look for a host
    vms: Indexes  # in order


class _State(NamedTuple):
    """What a run writes. The compiled code has no reference counts, so it cannot allocate."""

    table: Array
    own: Array  # vCPUs, by project and host
    members: Array  # by group and host
    placed: Indexes
    numa_nodes: Indexes
    live: Indexes
    place_in_live: Indexes
    demand: Floats
    total: Floats
    sample: Floats
    snapshots: Array
    loads: Floats
    scores: Array
    records: Floats  # by Outlook.groups: the VMs that lasted, and all

    @classmethod
    def of(cls, episode: Episode, watched: int) -> "_State":
        count, (rows, width) = len(episode.start), episode.table.shape
        return cls(
            episode.table.copy(),
            np.zeros((episode.project.max() + 1, width), np.float32),
            np.zeros((np.abs(episode.group).max() + 1, width), np.float32),
            np.full(count, REJECTED),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros(width),
            np.zeros(len(metrics.Sample._fields)),
            np.zeros(len(metrics.Sample._fields)),
            np.zeros((watched, rows, width), np.float32),
            np.zeros(watched),
            np.zeros((watched, width), np.float32),
            np.zeros((episode.records.max() + 1, 2)),
        )


@functools.partial(compiling.cached, folder=_CACHE, nogil=True, _nrt=False)
def _run(
    episode: Episode,
    scorers: tuple[Scorer, ...],
    keeps_room: Mask,
    scratch: scoring.Scratch,
    watch: Watch,
    arrays: _State,
) -> tuple[float, float]:
    table, own, members, placed, numa_nodes, live, place_in_live = arrays[:7]
    demand, total, sample, snapshots, loads, scores, records = arrays[7:]
    count, width, usual = len(episode.start), table.shape[1], scratch.usual
    living: Any = np.int64(0)  # a plain 0 would be typed as a constant
    state: Any = np.int64(feedback.SLACK)
    condition: Any = np.int64(0)
    scorer, watched, surveyed, judged = scorers[-1], 0, -1, np.int64(0)
    starved, changed, rejected, risky, risk = 0.0, -np.inf, -np.inf, -np.inf, 0.0
    crowding = crowded = mean_fullness = 0.0
    updated = grew = -np.inf
    tick = int(episode.start[0] // TICK_SECONDS) + 1
    gone, aged, busy, until_survey = np.int64(0), 0.0, ASSUMED_BUSY, 0
    summary = Summary(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    for vm in range(count):
        now = episode.start[vm]
        while True:
            moment = min(tick * TICK_SECONDS, now)
            for old in episode.leaving_order[gone:]:
                if old >= vm or episode.end[old] > moment:
                    break
                gone += 1
                host = placed[old]
                if host != REJECTED:
                    crowding += fleet.allocate(
                        table, own, episode, old, host, numa_nodes[old], aged, -1
                    )
                    members[abs(episode.group[old]), host] -= episode.group[old] != 0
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
                for figure in range(len(total)):
                    total[figure] += sample[figure]
                crowded, risk = crowded + crowding, risk + summary.risk
            tick, until_survey = tick + 1, 0

        if not episode.is_possible[vm]:
            continue
        while episode.start[judged] + LONG_LIFE_SECONDS <= now:
            if placed[judged] != REJECTED:
                fleet.record_lifetime(records, episode, judged)
            judged += 1
        episode.vms[vm, 3] = fleet.lasting(records, episode, vm)
        packs_devices = not (keeps_room[condition] and episode.mix_fills_devices[max(surveyed, 0)])
        if now // AGEING_SECONDS * AGEING_SECONDS != aged:
            aged = now // AGEING_SECONDS * AGEING_SECONDS
            table[ROW.known_cpu : ROW.old_vms + 1] = 0
            for resident in live[:living]:
                fleet.reside(table, episode, resident, placed[resident], aged, 1)
        if until_survey == 0:
            mix = episode.mix[vm]
            if mix != surveyed:
                surveyed, usual.length[0] = mix, episode.mix_sizes[mix]
                usual.length[1] = episode.mix_sizes[mix] - episode.guesses
                for k in range(episode.mix_sizes[mix]):
                    for column in range(usual.needs.shape[1]):
                        usual.needs[k, column] = episode.mix_needs[mix, k, column]
                        usual.per[k, column] = 1 / usual.needs[k, column]
            at, hosts = episode.sections, episode.hosts
            summary = room.survey(table, at, hosts, busy, episode.mix_pressure[mix], usual)
            until_survey = _survey_interval(hosts)
            wanted = _next_state(state, now - changed, summary.fullness, starved, now - rejected)
            if wanted != state:
                state, changed = wanted, now
            mean_fullness, updated = _settled(mean_fullness, summary.fullness, now - updated), now
            grew = now if _is_growing(summary.fullness, mean_fullness) else grew
            risky = now if summary.risk > feedback.RISKY_FROM else risky
            left = _room_left(now - grew, summary.device_demand, now - risky, now - rejected)
            condition = state * _ROOMS + left
            scorer = scorers[condition if now >= episode.takeover else len(scorers) - 1]
        until_survey -= 1

        project, group = own[episode.project[vm]], members[abs(episode.group[vm])]
        joins = False
        for host in range(episode.hosts * (episode.group[vm] > 0)):
            joins |= group[host] > 0
        best = scoring.choose(
            table, episode, vm, project, group, joins, packs_devices, summary, scorer, scratch
        )
        if watched < len(watch.vms) and watch.vms[watched] == vm:
            for first in range(0, table.size, WIDTH):
                store(snapshots, watched * table.size + first, load(table, first))
            for first in range(0, width, WIDTH):
                offset = watched * table.size + ROW.project_cpu * width + first
                store(snapshots, offset, load(project, first))
                store(scores, watched * width + first, load(scratch.scores, first))
            loads[watched], watched = busy, watched + 1
        if best == REJECTED:
            rejected = now
            continue
        if vm < len(watch.draws) and watch.draws[vm] >= 0:
            best = int(watch.draws[vm] * episode.hosts)
            while scratch.scores[best] < scoring.UNFIT / 2:
                best = (best + 1) % episode.hosts
        placed[vm], live[living], place_in_live[vm] = best, vm, living
        living += 1
        numa_nodes[vm] = fleet.choose_numa_nodes(table, episode, vm, best)
        crowding += fleet.allocate(table, own, episode, vm, best, numa_nodes[vm], aged, 1)
        group[best] += episode.group[vm] != 0
    return risk, crowded


class Run(NamedTuple):
    placed: Indexes
    vms: Array  # Episode.vms, with the lifetimes that this run expected
    numa_nodes: Indexes  # for each VM, a bit for each NUMA node that it took
    metrics: metrics.Metrics
    lost_pct: float  # as rejected_pct, but by features.worth and of the VMs that could ever fit
    vcpu_ticks: float  # the work that was served
    risk_pct: float  # the mean of Summary.risk over the ticks
    crowded_pct: float  # of the allocated vCPUs; see fleet.allocate
    snapshots: Array  # the host table for each of Watch.vms
    loads: Floats  # the pool's busy share then
    scores: Array  # and each host's score


def _worth(episode: Episode) -> Floats:
    table, at, count = episode.table, episode.sections, episode.devices
    devices = np.maximum(table[at.free : at.free + count].sum(axis=1), 1)
    share = (episode.needs[:, EXTRAS : EXTRAS + count] / devices).max(axis=1, initial=0)
    return features.worth(episode.vms[:, 0], share, table[ROW.cpu_capacity].sum())


def run(episode: Episode, model: Model, aim: str | Goal, watch: Watch | None = None) -> Run:
    """Replay an episode under a strategy, or a goal that never moves. It releases the GIL."""
    conditions = itertools.product(feedback.STATES, feedback.ROOMS, [episode.is_overcommitted])
    goals = [aim if isinstance(aim, Goal) else of_strategy(aim, *each) for each in conditions]
    by_goal = {goal: model.scorer(goal) for goal in set(goals)}
    scorers = [by_goal[goal] for goal in goals]
    watch = watch or Watch(np.zeros(0), np.zeros(0, np.int64))
    state, scratch = _State.of(episode, len(watch.vms)), scoring.Scratch.of(episode)
    episode = episode._replace(vms=episode.vms.copy())
    keeps_room = np.array([goal.keeps_room for goal in goals])
    risk, crowded = _run(episode, (*scorers, _SPREADING), keeps_room, scratch, watch, state)
    is_scored, is_rejected = episode.start >= episode.scored_from, state.placed == REJECTED
    vcpus, worth = episode.vms[:, 0] * is_scored, _worth(episode) * is_scored * episode.is_possible
    sample = metrics.Sample(*state.total)
    result = metrics.summarise(sample, vcpus[is_rejected].sum(), vcpus.sum())
    lost = float(100 * worth[is_rejected].sum() / max(worth.sum(), 1))
    shares = 100 * risk / max(sample.ticks, 1), 100 * crowded / max(sample.allocated, 1)
    watched = state.snapshots, state.loads, state.scores
    return Run(
        state.placed,
        episode.vms,
        state.numa_nodes,
        result,
        lost,
        sample.allocated,
        shares[0],
        shares[1],
        *watched,
    )
