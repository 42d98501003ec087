"""What a report says."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon.fleet.host import Cluster, Host
from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.report import steps
from kdqn_daemon.report.gains import Comparison
from kdqn_daemon.simulation import actual, replay, rules
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.runs import Run


class Filling(NamedTuple):
    """How full a cluster is."""

    hosts: list[tuple[str, float]]  # each with its allocated share of vCPUs, fullest first
    allocated: float
    empty: int


@dataclasses.dataclass
class Report:
    source: str
    strategy: str
    model: str
    case: Case | None = None
    comparison: Comparison | None = None
    goals: Sequence[tuple[float, Goal]] = ()
    moved: Mapping[int, replay.Outcome] = dataclasses.field(default_factory=dict)  # by budget
    sleep: steps.Sleep | None = None
    # The rest only a daemon has.
    taken: frozenset[str] = frozenset()  # the sections of kdqn.conf whose steps are on
    clusters: Mapping[str, Filling] = dataclasses.field(default_factory=dict)
    agreement: Mapping[str, tuple[int, int]] | None = None  # by mode: agreed, of how many
    models: Sequence[Mapping[str, Any]] = ()
    groups: Sequence[Mapping[str, Any]] = ()


def fillings(
    fleet: Sequence[Host], clusters: Sequence[Cluster], vcpus: Mapping[str, float]
) -> dict[str, Filling]:
    """vcpus has those that are allocated, by the host's name."""
    facts, found = {host.uuid: host for host in fleet}, {}
    for cluster in clusters:
        names = [facts[uuid].name for uuid in cluster.hosts]
        used = np.array([vcpus.get(name, 0) for name in names])
        sizes = np.array([facts[uuid].size.vcpus or 1 for uuid in cluster.hosts])
        hosts = sorted(zip(names, (used / sizes).tolist(), strict=True), key=lambda host: -host[1])
        found[cluster.label] = Filling(hosts, used.sum() / sizes.sum(), (~is_in_use(used)).sum())
    return found


def of_replay(
    case: Case,
    model: Model,
    strategy: str | Goal,
    name: str,
    moves_per_day: Sequence[int] | None = None,
    terms: steps.Terms | None = None,
) -> Report:
    """Replay a case as stock Nova and under a strategy, which the report calls name."""
    placing, stock = Run(strategy), Run(rules.STOCK)
    found = steps.replayed(case, model, placing, moves_per_day, terms or steps.Terms(), [stock])
    ours = found.outcomes[placing]
    return Report(
        source=f"A replay of {len(case.trace):,} VMs on {len(case.fleet):,} hosts",
        strategy=name,
        model=model.fingerprint,
        case=case,
        comparison=Comparison(found.outcomes[stock], ours, actual.outcome(case)),
        goals=list(zip(ours.times, ours.goals, strict=True)),
        moved=found.moved,
        sleep=found.sleep,
    )
