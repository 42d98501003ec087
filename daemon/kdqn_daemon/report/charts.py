"""The report's charts, as SVG. No user's text goes into them."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.report.content import Comparison
from kdqn_daemon.simulation.metrics import Sample

STOCK, OURS = "#8a8f98", "#1565c0"
GOAL_COLOURS = ("#d55e00", "#0072b2", "#cc79a7", "#009e73", "#e69f00")
MOST_POINTS = 1000
PANELS = {
    "Utilisation of the hosts in use, %": lambda s: 100 * s.allocated / max(s.powered, 1e-9),
    "Power, kW": lambda s: s.watts / 1000,
    "Price per hour": lambda s: s.price,
    "Imbalance": lambda s: s.imbalance,
    "Starved CPU demand, %": lambda s: 100 * s.starved / max(s.demanded, 1e-9),
    "Allocated vCPUs": lambda s: s.allocated,
}


def _svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream := io.StringIO(), format="svg")
    return "<svg" + stream.getvalue().partition("<svg")[2]


def _days(times: Sequence[float]) -> np.ndarray:
    return (np.array(times) - times[0]) / 86400


def objectives(comparison: Comparison) -> str:
    figure = Figure(figsize=(11, 4), layout="constrained")
    step = len(comparison.ours.times) // MOST_POINTS + 1
    runs = (("stock Nova", STOCK, comparison.stock), ("kdqn", OURS, comparison.ours))
    for axes, (title, value) in zip(figure.subplots(2, 3).flat, PANELS.items(), strict=True):
        for label, colour, outcome in runs:
            samples: list[Sample] = outcome.samples[::step]
            days = _days(outcome.times[::step])
            axes.plot(days, list(map(value, samples)), color=colour, label=label, linewidth=1.2)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_ylim(bottom=0)
    figure.axes[0].legend(frameon=False, fontsize=9)
    figure.supxlabel("days", fontsize=9)
    return _svg(figure)


def goal(goals: Sequence[tuple[float, Goal]]) -> str:
    times, weights = zip(*goals[:: len(goals) // MOST_POINTS + 1], strict=True)
    figure = Figure(figsize=(11, 1.7), layout="constrained")
    axes = figure.subplots()
    layers = np.array(weights).T
    axes.stackplot(_days(times), layers, labels=OBJECTIVES, colors=GOAL_COLOURS, step="post")
    axes.margins(0)
    axes.set_xlabel("days", fontsize=9)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    return _svg(figure)
