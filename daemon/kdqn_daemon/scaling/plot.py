"""A picture of a replay."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.scaling.replay import Run
from kdqn_daemon.scaling.series import DAY, Series

FORMATS = (".png", ".svg", ".pdf")


def draw(path: Path, demand: Series, run: Run) -> None:
    """Plot demand, forecast and size for the whole run, and for the day around the peak."""
    if path.suffix.lower() not in FORMATS:
        raise KdqnError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}")
    days = np.arange(len(demand)) / DAY
    peak = int(np.nanargmax(demand))
    views = {
        "The whole load": slice(None),
        "Around the peak": slice(max(peak - DAY // 2, 0), peak + DAY // 2),
    }
    figure = Figure(figsize=(12, 7), layout="constrained")
    for axes, (title, view) in zip(figure.subplots(2), views.items(), strict=True):
        axes.plot(days[view], demand[view], color="0.7", linewidth=0.6, label="demand")
        axes.plot(days[view], run.forecast[view], linewidth=0.8, label="forecast")
        axes.step(days[view], run.sizes[view], where="post", linewidth=1, label="size")
        axes.set(title=title, xlabel="days", ylabel="members", ylim=(0, None))
        axes.legend(loc="upper left")
    with text.replacing(path) as scratch:
        figure.savefig(scratch)
