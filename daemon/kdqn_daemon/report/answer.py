"""What a report opens with: what each step gains and costs, and which to take next."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import demand, fit
from kdqn_daemon.fleet.evacuation import Failover
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.report import gains, steps
from kdqn_daemon.simulation import figures
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.replay import Outcome
from kdqn_daemon.words import counted
from nova_kdqn import names

LARGEST_FLAVORS = 2
NOUNS = {"DEFAULT": "placement", "rebalancing": "moves", "power": "sleep"}
FORMS = {
    "hosts_in_use": ("Hosts in use", "{:,.1f}"),
    "asleep_hosts": ("Asleep", "{:,.1f}"),
    "powered_kwh": ("Energy", "{:,.1f} kWh"),
    "saved_kwh": ("Saved", "{:z,.1f} kWh"),
    "saved_money": ("Money saved", "{:z,.2f}"),
    "moves_a_day": ("Moves a day", "{:g}"),
    "rejected_vms": ("Boots rejected", "{:,}"),
    "rejected_pct": ("Of vCPUs", "{:.2f}%"),
}


class Step(NamedTuple):
    """Each has the ones before it."""

    title: str
    outcome: Outcome
    figures: figures.Figures
    section: str = ""  # of kdqn.conf, which turns it on
    options: str = ""


class Advice(NamedTuple):
    title: str
    reason: str
    lines: str = ""  # for kdqn.conf


def ladder(
    case: Case,
    comparison: gains.Comparison,
    moved: Mapping[int, Outcome],
    sleep: steps.Sleep | None,
    strategy: str,
) -> list[Step]:
    """Return stock Nova and the steps, or nothing if the case cannot show them."""
    if not sleep or figures.too_short(case):
        return []

    def step(title: str, run: Outcome, section: str = "", options: str = "") -> Step:
        found = figures.to_compare(case, run) | steps.saving(
            case, comparison.stock, run, sleep.terms
        )
        idle = (found["empty_hosts"] or 0) + run.asleep_hosts
        found |= {"hosts_in_use": len(case.fleet) - idle, "asleep_hosts": run.asleep_hosts}
        return Step(title, run, found | {"moves_a_day": steps.moves_a_day(run)}, section, options)

    chosen = f"\nstrategy = {strategy}" * (strategy in names.STRATEGIES)
    found = [
        step("Stock Nova", comparison.stock),
        step("Placement", comparison.ours, "DEFAULT", f"mode = active{chosen}"),
    ]
    if budget := sleep.budget:
        options = f"mode = move\nmoves_per_day = {budget}"
        found.append(step(f"Up to {budget} moves a day", moved[budget], "rebalancing", options))
    options = "mode = sleep\nbmc_file = /etc/kdqn/bmcs.yaml"
    return [*found, step("Sleeping hosts", sleep.outcome, "power", options)]


def table(found: list[Step]) -> list[dict[str, str]]:
    """A column that is unknown throughout is left out."""
    known = [name for name in FORMS if all(step.figures[name] is not None for step in found)]
    return [
        {"": step.title} | {FORMS[n][0]: FORMS[n][1].format(step.figures[n]) for n in known}
        for step in found
    ]


def _change(step: Step, stock: Step, name: str) -> float:
    return (step.figures[name] or 0) - (stock.figures[name] or 0)


def in_words(step: Step, stock: Step) -> str:
    """Set a step against stock Nova, or against an earlier step."""
    parts = []
    if hosts := round(_change(step, stock, "hosts_in_use")):
        parts.append("uses " + counted(abs(hosts), f"{'more' if hosts > 0 else 'fewer'} host"))
    share = _change(step, stock, "saved_kwh") / (stock.figures["powered_kwh"] or 1)
    if share >= 0.01:
        parts.append(f"takes {share:.0%} less energy")
    if boots := round(_change(step, stock, "rejected_vms")):
        parts.append("rejects " + counted(abs(boots), f"{'more' if boots > 0 else 'fewer'} boot"))
    if share <= -0.01:
        parts.append(f"takes {-share:.0%} more energy" + " to run them" * (boots < 0))
    return _listed(parts, ", and ") or "changes little"


def _listed(parts: list[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _place(found: list[Step], chosen: Step) -> int:
    return [step is chosen for step in found].index(True)


def way_in_words(found: list[Step], chosen: Step) -> str:
    """Name the steps up to the chosen one."""
    return _listed([NOUNS[step.section] for step in found[1 : _place(found, chosen) + 1]], " and ")


def declined(found: list[Step], chosen: Step) -> list[str]:
    """Say what each step beyond the chosen one would do."""
    return [
        f"With {NOUNS[step.section]} too, it {in_words(step, chosen)}, so that is not advised."
        for step in found[_place(found, chosen) + 1 :]
    ]


def best(found: list[Step], allowed_pct: float) -> Step:
    """Return the last step that gains on the one before, and rejects little more than the best."""
    chosen = found[0]
    for step in found[1:]:
        energy = gains.SAME * (found[0].figures["powered_kwh"] or math.inf)
        lost = _change(step, chosen, "rejected_pct")
        saves = _change(step, chosen, "saved_kwh") > energy
        frees = _change(step, chosen, "hosts_in_use") <= -1
        if lost < 0 or (lost <= allowed_pct and (saves or frees)):
            chosen = step
    return chosen


def advice(found: list[Step], chosen: Step, taken: frozenset[str]) -> Advice:
    """taken has the sections of kdqn.conf whose steps are on."""
    way = found[1 : _place(found, chosen) + 1]
    if not (ahead := [step for step in way if step.section not in taken]):
        return Advice("none", "No further step gains anything that is worth its rejected boots.")
    step, reason = ahead[0], f"With it, the cloud {in_words(ahead[0], found[0])}."
    if later := len(ahead) - 1:
        reason += f" The gain above takes {counted(later, 'more step')}, and needs this one first."
    return Advice(step.title.lower(), reason, f"[{step.section}]\n{step.options}")


def room(case: Case, found: list[Step]) -> list[dict[str, str]]:
    """Describe the cloud as each replay left it. A sleeping host is room, but not for failover."""
    _, firsts = np.unique(case.trace.size[:, :2], axis=0, return_index=True)
    shapes = [case.trace.server(vm).shape._replace(zone="") for vm in firsts[::-1].tolist()]
    rows, flavors = [], list[Server]()
    for step in found:
        fleet = step.outcome.fleet
        assert fleet
        awake = fleet.all_awake()
        flavors = flavors or [s for s in shapes if fit.free_slots(awake, s, if_empty=True).any()]
        row = {
            f"Room for {demand.describe(each)}": f"{fit.free_slots(awake, each).sum():,.0f}"
            for each in flavors[:LARGEST_FLAVORS]
        }
        exposed = sum(1 for _ in Failover(fleet).exposed())
        rows.append({"": step.title, **row, "Hosts that could not be evacuated": f"{exposed:,}"})
    return rows


class Tile(NamedTuple):
    name: str
    share: float  # of its vCPUs, that is allocated
    is_asleep: bool


def tiles(case: Case, outcome: Outcome) -> dict[str, list[Tile]]:
    """Return each zone's hosts at the end of a replay, the fullest first."""
    asleep, zones = outcome.fleet.asleep if outcome.fleet else (), dict[str, list[Tile]]()
    for host, vcpus in zip(case.fleet, outcome.used[:, 0].tolist(), strict=True):
        tile = Tile(host.name, vcpus / (host.size.vcpus or 1), host.uuid in asleep)
        zones.setdefault(host.zone, []).append(tile)
    return {z: sorted(zones[z], key=lambda t: (-t.share, t.is_asleep)) for z in sorted(zones)}
