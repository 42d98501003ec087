"""What moving running servers would add to placement, by the size of the daily budget."""

from collections.abc import Mapping, Sequence

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing.limits import DAY, Limits
from kdqn_daemon.report import gains
from kdqn_daemon.simulation import figures, moving, replay
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case
from kdqn_daemon.simulation.replay import Outcome

USUAL = (10, Limits.moves_per_day, 200)
SHOWN = {
    "rejected_pct": "rejected vCPUs {:.2f}%",
    "starved_pct": "starved CPU {:.2f}%",
    "empty_hosts": "{:.1f} empty hosts",
}


def replays(
    case: Case, model: Model, strategy: str | Goal, budgets: Sequence[int] | None
) -> dict[int, Outcome]:
    """By default, only a case that starts from where the VMs were is replayed with moves."""
    if budgets is None:
        budgets = () if case.takeover is None else USUAL
    found = {}
    for budget in sorted(set(budgets) - {0}):
        policy = replay.Learned(case, model, strategy)
        mover = moving.rebalancer(policy.lifecycle, strategy, budget)
        found[budget] = replay.replay(case, policy, f"{budget} moves a day", mover)
    return found


def moves_a_day(outcome: Outcome) -> float:
    """A history shorter than a day counts as a day, since it may spend a whole day's budget."""
    return round(outcome.moves / max(len(outcome.times) * TICK_SECONDS / DAY, 1), 1)


def headline(case: Case, unmoved: Outcome, moved: Mapping[int, Outcome]) -> list[str]:
    if not moved:
        return []
    if why := figures.too_short(case):
        return [f"The gain from moves is unknown, since {why}."]
    lines = ["With live migration too (an empty host saves nothing until it is powered off):"]
    for budget, outcome in {0: unmoved, **moved}.items():
        found, unknown = figures.to_compare(case, outcome), gains.unknown(case, outcome)
        parts = [form.format(found[name]) for name, form in SHOWN.items() if name not in unknown]
        title = f"Up to {budget} moves a day ({moves_a_day(outcome):g} made)"
        lines.append(f"  {title if budget else 'No moves'}: {', '.join(parts)}")
    return lines
