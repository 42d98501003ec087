"""What a report says."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.placement import clustering
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.report import budgets
from kdqn_daemon.report.gains import Comparison
from kdqn_daemon.simulation import actual, replay, rules
from kdqn_daemon.simulation.cases import Case


@dataclasses.dataclass
class Report:
    source: str
    strategy: str
    model: str
    case: Case | None = None
    comparison: Comparison | None = None
    clusters: dict[str, list[tuple[str, float]]] = dataclasses.field(default_factory=dict)
    goals: Sequence[tuple[float, Goal]] = ()
    moved: Mapping[int, replay.Outcome] = dataclasses.field(default_factory=dict)  # by budget
    # The rest only a daemon has.
    is_active: bool = False  # then there is no verdict on going active
    agreement: Mapping[str, tuple[int, int]] | None = None  # by mode: agreed, of how many
    models: Sequence[Mapping[str, Any]] = ()
    groups: Sequence[Mapping[str, Any]] = ()


def host_map(
    fleet: Sequence[HostFacts], vcpus: Mapping[str, float]
) -> dict[str, list[tuple[str, float]]]:
    """Return each cluster's hosts with their allocated share, fullest first. vcpus goes by name."""
    tile = {h.uuid: (h.name, vcpus.get(h.name, 0) / (h.size.vcpus or 1)) for h in fleet}
    return {
        cluster.label: sorted((tile[uuid] for uuid in cluster.hosts), key=lambda host: -host[1])
        for cluster in clustering.fit(fleet)
    }


def of_replay(
    case: Case,
    model: Model,
    strategy: str | Goal,
    name: str,
    moves_per_day: Sequence[int] | None = None,
) -> Report:
    """Replay a case as stock Nova and under a strategy, which the report calls name."""
    policy = replay.Learned(case, model, strategy)
    ours = replay.replay(case, policy, name)
    stock = replay.replay(case, rules.Fixed(case, rules.STOCK), rules.STOCK)
    comparison = Comparison(stock, ours, actual.outcome(case))
    report = of_outcomes(case, comparison, policy.goals, name, model.fingerprint)
    report.moved = budgets.replays(case, model, strategy, moves_per_day)
    return report


def of_outcomes(
    case: Case, comparison: Comparison, goals: Sequence[Goal], strategy: str, model: str
) -> Report:
    ours = comparison.ours
    vcpus = {host.name: used for host, used in zip(case.fleet, ours.used[:, 0], strict=True)}
    return Report(
        source=f"A replay of {len(case.trace):,} VMs on {len(case.fleet):,} hosts",
        strategy=strategy,
        model=model,
        case=case,
        comparison=comparison,
        clusters=host_map(case.fleet, vcpus),
        goals=list(zip(ours.times, goals[len(goals) - len(ours.times) :], strict=True)),
    )
