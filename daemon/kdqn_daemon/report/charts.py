"""The report's charts, as SVG. No user's text goes into them."""

import io
from collections.abc import Callable, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.report import gains
from kdqn_daemon.report.gains import Comparison
from kdqn_daemon.simulation import figures
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.metrics import Sample

STOCK, OURS, REAL = "#8a8f98", "#1565c0", "#d55e00"
GOAL_COLOURS = ("#d55e00", "#0072b2", "#cc79a7", "#009e73", "#e69f00")
MOST_POINTS = 1000
UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def _panels(case: Case) -> dict[str, tuple[str, Callable[[Sample], float]]]:
    """Each goes by the figure that must be known for it to be drawn."""
    return {
        "powered_kwh": ("Power, kW", lambda s: figures.powered_watts(case, s) / 1000),
        "starved_pct": ("Starved CPU demand, %", lambda s: 100 * s.starved / max(s.demanded, 1e-9)),
        "imbalance": ("Imbalance", lambda s: s.imbalance),
        "empty_hosts": ("Empty hosts", lambda s: s.empty_hosts),
        "density_pct": (
            "Utilisation of the hosts in use, %",
            lambda s: 100 * s.allocated / max(s.powered, 1e-9),
        ),
        "rejected_pct": ("Allocated vCPUs", lambda s: s.allocated),
    }


def _svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream := io.StringIO(), format="svg")
    return "<svg" + stream.getvalue().partition("<svg")[2]


def _unit(times: Sequence[float]) -> str:
    return next((name for name in UNITS if times[-1] - times[0] >= 2 * UNITS[name]), "seconds")


def _elapsed(times: Sequence[float], unit: str) -> np.ndarray:
    return (np.array(times) - times[0]) / UNITS[unit]


def objectives(case: Case, comparison: Comparison) -> str:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    step, unit = len(comparison.ours.times) // MOST_POINTS + 1, _unit(comparison.ours.times)
    runs = [("stock Nova", STOCK, comparison.stock), ("kdqn", OURS, comparison.ours)]
    if comparison.really and comparison.really.times:
        runs.insert(0, (gains.REALLY, REAL, comparison.really))
    unknown = {name for _, _, outcome in runs for name in gains.unknown(case, outcome)}
    panels = zip(figure.subplots(2, 3).flat, _panels(case).items(), strict=True)
    for axes, (name, (title, value)) in panels:
        axes.set_title(title, loc="left", fontsize=10)
        if name in unknown:
            axes.text(0.5, 0.5, "unknown", color=STOCK, ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
            continue
        for label, colour, outcome in runs:
            values = list(map(value, outcome.samples[::step]))
            axes.plot(
                _elapsed(outcome.times[::step], unit),
                values,
                color=colour,
                label=label,
                linewidth=1.2,
            )
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    figure.legend(
        handles=figure.axes[2].lines, loc="outside upper right", ncols=3, frameon=False, fontsize=9
    )
    figure.supxlabel(unit, fontsize=9)
    return _svg(figure)


def goal(goals: Sequence[tuple[float, Goal]]) -> str:
    times, weights = zip(*goals[:: len(goals) // MOST_POINTS + 1], strict=True)
    figure = Figure(figsize=(11, 1.7), layout="constrained")
    axes = figure.subplots()
    layers, unit = np.array(weights).T, _unit(times)
    axes.stackplot(
        _elapsed(times, unit), layers, labels=OBJECTIVES, colors=GOAL_COLOURS, step="post"
    )
    axes.margins(0)
    axes.set_xlabel(unit, fontsize=9)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    return _svg(figure)
